// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package profilestore

import "os"

// The length of a run's "reported" file holds its state: the number of attempts
// to report the run, or 0 once that is done. A length can be set on a full disk,
// where content cannot be written.

// MarkAttempt adds one to Run.ReportAttempts. Call it before work on the run that
// may end the process, so that a later process knows not to try for ever.
func (s *Store) MarkAttempt(run *Run) error {
	return s.setReportState(run.ID, run.ReportAttempts+1)
}

// MarkReported sets Run.Reported, so that a death is logged once.
func (s *Store) MarkReported(run *Run) error {
	return s.setReportState(run.ID, 0)
}

func (s *Store) setReportState(id string, length int64) error {
	if s.root == nil {
		return errCopy
	}
	return s.publishInDeadRun(id, reportedFile, func(f *os.File) error { return f.Truncate(length) })
}

func (s *Store) reportState(id string) (reported bool, attempts int64) {
	info, ok := s.regularFile(id, reportedFile)
	if !ok {
		return false, 0
	}
	return info.Size() == 0, info.Size()
}
