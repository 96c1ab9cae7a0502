// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package rig

import (
	"fmt"
	"net/http"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/require"
)

// Sample is one line of a Prometheus endpoint.
type Sample struct {
	Name   string
	Labels map[string]string
	Value  float64
}

// Samples is one scrape, or a part of it.
type Samples []Sample

// Scrape reads a Prometheus endpoint.
func Scrape(tb TB, url string) Samples {
	tb.Helper()
	samples, err := scrape(url)
	require.NoError(tb, err)
	return samples
}

// Idle connections would outlive a reloaded server, and count as its descriptors.
var client = &http.Client{Timeout: Patience, Transport: &http.Transport{DisableKeepAlives: true}}

func scrape(url string) (Samples, error) {
	resp, err := client.Get(url)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", url, resp.Status)
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(resp.Body)
	if err != nil {
		return nil, err
	}
	var samples Samples
	for _, family := range families {
		vector, err := expfmt.ExtractSamples(&expfmt.DecodeOptions{}, family)
		if err != nil {
			return nil, err
		}
		for _, v := range vector {
			s := Sample{Name: string(v.Metric[model.MetricNameLabel]), Labels: map[string]string{}, Value: float64(v.Value)}
			for name, value := range v.Metric {
				if name != model.MetricNameLabel {
					s.Labels[string(name)] = string(value)
				}
			}
			samples = append(samples, s)
		}
	}
	return samples, nil
}

// Select returns the samples of one metric that have the labels, given as name, value, name, value.
func (ss Samples) Select(name string, labels ...string) Samples {
	var found Samples
	for _, s := range ss {
		match := s.Name == name
		for i := 0; match && i < len(labels); i += 2 {
			match = s.Labels[labels[i]] == labels[i+1]
		}
		if match {
			found = append(found, s)
		}
	}
	return found
}

// Sum adds up the values.
func (ss Samples) Sum() float64 {
	var sum float64
	for _, s := range ss {
		sum += s.Value
	}
	return sum
}
