// Package project holds the tests of the repository's own rules: which way
// imports run, and that the manual's links lead somewhere. It has no code.
package project
