package raftlog

import "time"

// scrub looks for damage in files that nobody is reading, so that it is found
// while the other replicas are still sound.
type scrub struct {
	probed time.Time
	next   time.Time
	checks []func() (bytes int64, err error) // what is left of this pass
}

// probeDue is true once in each probePeriod.
func (s *scrub) probeDue(now time.Time) bool {
	period := now.Truncate(probePeriod)
	due := !period.Equal(s.probed)
	s.probed = period
	return due
}

func (s *scrub) step(j *Journal, now time.Time, probing bool) error {
	if probing {
		if err := j.wal.VerifySizes(); err != nil {
			return err
		}
	}
	if now.Before(s.next) {
		return nil
	}
	if len(s.checks) == 0 {
		s.checks = j.fileChecks()
	}
	var read int64
	for len(s.checks) > 0 && read < j.limits.fewBytes {
		n, err := s.checks[0]()
		s.checks, read = s.checks[1:], read+n
		if err != nil {
			return err
		}
	}
	s.next = now.Add(time.Duration(read) * time.Second / scrubBytesPerSecond)
	if len(s.checks) == 0 {
		s.next = s.next.Add(j.limits.scrubPause)
	}
	return nil
}

// fileChecks returns a check for each file. It passes if the file is no longer in use.
func (j *Journal) fileChecks() (checks []func() (int64, error)) {
	for _, number := range j.wal.Segments() {
		checks = append(checks, func() (int64, error) { return j.wal.Verify(number) })
	}
	for _, c := range j.chunks.Files() {
		checks = append(checks, func() (int64, error) {
			if !c.TryRetain() {
				return 0, nil
			}
			defer c.Release()
			return c.Verify()
		})
	}
	return checks
}
