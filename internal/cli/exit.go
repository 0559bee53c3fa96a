package cli

import (
	"errors"
	"strconv"
)

// ExitStatus is an outcome that the output has explained already.
type ExitStatus int

// The statuses beside 0.
const (
	// Faulty means that the command has found a fault, and Failure that it could not do its work.
	Faulty  ExitStatus = 1
	Failure ExitStatus = 2
	// Undecided means that it has found neither a fault nor proof.
	Undecided   ExitStatus = 3
	Interrupted ExitStatus = 130
)

func (s ExitStatus) Error() string { return "exit status " + strconv.Itoa(int(s)) }

// fault is an error in what a command was given to judge, not in its own work.
type fault struct{ error }

func (f fault) Unwrap() error { return f.error }

// StatusOf returns the exit status for a command's error, and whether the output has explained it already.
func StatusOf(err error) (status ExitStatus, explained bool) {
	status, explained = errors.AsType[ExitStatus](err)
	if explained {
		return status, true
	}
	if _, found := errors.AsType[fault](err); found {
		return Faulty, false
	}
	return Failure, false
}
