// Package classify decides what the outcome of an HTTP attempt means.
//
// A [Classifier] gives one of three verdicts, on which retries, hedges, the
// fallback and the circuit breaker all act. [Default] suits most APIs. To teach
// it about yours, handle your own cases and hand it the rest; [Peek] shows the
// start of the body without taking it from the caller.
//
// A verdict says whether another attempt could help, never whether one is
// allowed. That is a separate gate, which begins with [SafeMethod] and which no
// classifier can lift.
package classify
