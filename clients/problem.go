package clients

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// A place is where in the configuration something stands. Any part may be missing.
type place struct {
	file  string
	line  int
	owner string // "defaults", or a clientLabel
	key   string // as the file spells it, such as "retry.maxRetries"
}

func clientLabel(name string) string { return fmt.Sprintf("client %.100q", name) }

func (p place) onLine(line int) place {
	p.line = line
	return p
}

func (p place) child(key string, line int) place {
	p.key, p.line = joinPath(p.key, key), line
	return p
}

func (p place) item(index, line int) place {
	p.key, p.line = indexPath(p.key, index), line
	return p
}

func joinPath(parent, child string) string {
	if parent == "" {
		return child
	}
	return parent + "." + child
}

func indexPath(list string, index int) string { return list + "[" + strconv.Itoa(index) + "]" }

// A problem is an error with its place. Its text never holds a string from the
// file's values or the environment, since any of them may be a secret.
type problem struct {
	place
	cause error
}

func (p *problem) Error() string {
	parts := []string{"clients"}
	switch {
	case p.file != "" && p.line > 0:
		parts = append(parts, p.file+":"+strconv.Itoa(p.line))
	case p.file != "":
		parts = append(parts, p.file)
	case p.line > 0:
		parts = append(parts, "line "+strconv.Itoa(p.line))
	}
	if p.owner != "" {
		parts = append(parts, p.owner)
	}
	return strings.Join(append(parts, strings.TrimSpace(p.key+" "+p.cause.Error())), ": ")
}

func (p *problem) Unwrap() error { return p.cause }

const maxProblems = 20

// problems gathers errors, so that one run shows all that is wrong with a file.
type problems []error

func (p *problems) add(at place, cause error) {
	if !p.full() {
		*p = append(*p, &problem{at, cause})
	}
}

func (p *problems) full() bool { return len(*p) >= maxProblems }

func (p *problems) err() error {
	if p.full() {
		return errors.Join(append(*p, errors.New("clients: too many errors; stopped looking"))...)
	}
	return errors.Join(*p...)
}

// flatten returns the errors that were joined to make err.
func flatten(err error) []error {
	if err == nil {
		return nil
	}
	joined, ok := err.(interface{ Unwrap() []error })
	if !ok {
		return []error{err}
	}
	var all []error
	for _, part := range joined.Unwrap() {
		all = append(all, flatten(part)...)
	}
	return all
}
