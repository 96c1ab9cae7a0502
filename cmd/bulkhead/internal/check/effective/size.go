// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package effective

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

var sizePattern = regexp.MustCompile(`^([0-9.]+(?:[eE]\+?[0-9]+)?) ?(?:([kKMGT])(i?))?B?$`)

// ParseLimit reads a memory limit as Kubernetes or GOMEMLIMIT writes it: 512Mi and 512MiB are binary, and 512M is decimal.
func ParseLimit(text string) (int64, error) {
	m := sizePattern.FindStringSubmatch(strings.TrimSpace(text))
	if m == nil {
		return 0, fmt.Errorf("%q is not a size such as 512MiB or 2Gi", text)
	}
	size, err := strconv.ParseFloat(m[1], 64)
	if err != nil {
		return 0, fmt.Errorf("%q is not a size such as 512MiB or 2Gi", text)
	}
	if prefix := strings.ToUpper(m[2]); prefix != "" {
		base := 1000.0
		if m[3] != "" {
			base = 1024
		}
		size *= math.Pow(base, float64(1+strings.Index("KMGT", prefix)))
	}
	if size < 16<<20 || size > 64<<40 {
		return 0, fmt.Errorf("%q is not between 16MiB and 64TiB; a number without a unit is in bytes", text)
	}
	return int64(size), nil
}
