// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package selfprofilerreceiver

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/decode"
)

const (
	// A pass ends once maxStoppedQueues queues have failed, so that an outage costs the same few requests whatever the backlog.
	maxStoppedQueues = 3
	// A file is skipped after maxDeaths attempts in a row in which the process died or the receiver panicked.
	maxDeaths = 3
)

// pass is one attempt at a plan.
type pass struct {
	*forwarder
	store *profilestore.Store
	// running ends the pass between two requests, and sending in the middle of one.
	running, sending context.Context

	// accepted says that the pipeline has taken samples in this pass, which shows that it works.
	accepted bool
	// progressed says that a file or a part of one is done.
	progressed bool
	// failure is the first error after which a file is still to send.
	failure error
}

// run sends the plan's files. A failure ends the turn of its queue, and the other queues go on.
func (p *pass) run(plan plan) {
	urgentFailed := !p.sendUrgent(plan.urgent)
	stopped := 0
	for _, q := range plan.queues {
		for _, t := range q.tasks {
			if p.running.Err() != nil || stopped == maxStoppedQueues {
				return
			}
			err := p.try(t)
			q.record(t, err != nil)
			if p.accepted && urgentFailed {
				// The pipeline may have come back since.
				urgentFailed = false
				p.sendUrgent(plan.urgent)
			}
			// If a working pipeline calls one file invalid, the queue's next file may still be good.
			if err != nil && (!p.accepted || !isInvalid(err)) {
				stopped++
				break
			}
		}
	}
}

// sendUrgent stops at the first failure, and reports whether there was none.
func (p *pass) sendUrgent(tasks []*task) bool {
	for _, t := range tasks {
		if p.running.Err() != nil || p.try(t) != nil {
			return false
		}
	}
	return true
}

// try sends a file or skips it. After an error the file is still to send.
func (p *pass) try(t *task) error {
	progress := p.checkpoint.progress(t.run.ID)
	if progress.isDone(t) {
		return nil
	}
	err := p.send(t, progress)
	_, refused := errors.AsType[pipelineError](err)
	switch {
	case err == nil:
		p.telemetry.SelfprofilerReceiverForwardedFiles.Add(p.sending, 1)
	case errors.Is(err, errDeaths):
		p.skip(t, "crashed", err)
	case !refused && errors.Is(err, fs.ErrNotExist):
		p.skip(t, "deleted", err)
	case !refused && errors.Is(err, decode.ErrDamaged):
		p.skip(t, "damaged", err)
	// During a shutdown the file is not skipped, since an exporter may call the cancellation permanent.
	case isInvalid(err) && t.refusedBefore && p.accepted && p.sending.Err() == nil:
		p.skip(t, "rejected", err)
	default:
		if isInvalid(err) {
			t.queue.refused = t.queue.refused.with(t.seq, t.seq)
		}
		if p.failure == nil {
			p.failure = fmt.Errorf("%s: %w", t.path, err)
		}
		return err
	}
	progress.markDone(t)
	p.progressed = true
	return nil
}

// isInvalid reports whether the pipeline blames the request. "Permanent" alone does not say
// so: the OTLP exporters call 401 and 500 permanent, and 429 too once it has crossed gRPC.
// They turn HTTP 400 into InvalidArgument, and a gateway passes that code on.
func isInvalid(err error) bool {
	remote, hasStatus := status.FromError(err)
	return consumererror.IsPermanent(err) && (!hasStatus || remote.Code() == codes.InvalidArgument)
}

// pipelineError is an error of the next consumer, as opposed to one in reading the file.
type pipelineError struct{ error }

func (e pipelineError) Unwrap() error { return e.error }

var errDeaths = fmt.Errorf("the collector died, or the receiver panicked, in %d attempts to send it", maxDeaths)

// send saves the attempt as a death before it begins, since a dead process can record
// nothing. If the attempt returns, with or without an error, the count is cleared.
func (p *pass) send(t *task, progress *progress) error {
	attempt := progress.start(t)
	if attempt.Deaths >= maxDeaths {
		return errDeaths
	}
	attempt.Deaths++
	p.saveCheckpoint()
	err := p.sendParts(t, attempt)
	attempt.Deaths = 0
	if *attempt == (partialFile{}) {
		delete(progress.Started, t.name())
	}
	return err
}

func (p *pass) sendParts(t *task, attempt *partialFile) error {
	for part, err := range convert(p.store, t, attempt.position, p.set.BuildInfo.Version) {
		if err != nil {
			return err
		}
		// This part could be read. A kill while the backend answers is not the file's fault, so the saved count is 0.
		deaths := attempt.Deaths
		attempt.Deaths = 0
		p.saveCheckpoint()
		// The count in memory is restored, since after a panic in the pipeline the checkpoint is saved again.
		attempt.Deaths = deaths
		if err := p.consume(part); err != nil {
			return pipelineError{err}
		}
		attempt.position = part.end
		p.progressed = true
		if !part.last {
			// The reading of the next part is a new attempt.
			attempt.Deaths = 1
			p.saveCheckpoint()
		}
	}
	return nil
}

func (p *pass) consume(part part) error {
	if err := p.running.Err(); err != nil {
		return err
	}
	p.endDiskWork()
	defer p.beginDiskWork()
	samples := part.profiles.SampleCount()
	ctx := p.obsreport.StartProfilesOp(p.sending)
	err := p.next.ConsumeProfiles(ctx, part.profiles)
	p.obsreport.EndProfilesOp(ctx, "pprof", samples, err)
	// An accepted empty request does not show that the backend works.
	if err == nil && samples > 0 {
		p.accepted = true
	}
	return err
}

func (p *pass) skip(t *task, reason string, err error) {
	p.telemetry.SelfprofilerReceiverSkippedFiles.Add(p.sending, 1, metric.WithAttributes(attribute.String("reason", reason)))
	if time.Since(p.skipLogged) >= 10*time.Minute {
		p.skipLogged = time.Now()
		p.set.Logger.Warn("A profile was skipped. For ten minutes, others are only counted.", zap.String("file", t.path), zap.String("reason", reason), zap.Error(err))
	}
}
