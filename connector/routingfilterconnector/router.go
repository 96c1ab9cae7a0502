// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package routingfilterconnector

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/connector"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/pipeline"
	"go.opentelemetry.io/otel/attribute"
	"go.uber.org/zap"

	"github.com/bulkhead-otel/bulkhead/connector/routingfilterconnector/internal/metadata"
	"github.com/bulkhead-otel/bulkhead/internal/rules"
	"github.com/bulkhead-otel/bulkhead/internal/rules/apply"
	"github.com/bulkhead-otel/bulkhead/internal/rules/errtext"
)

// A router is the connector of one signal.
type router[B rules.Batch] struct {
	component.ShutdownFunc
	table   *rules.Table
	applier *apply.Applier[B]
	outputs []func(context.Context, B) error
	logger  *zap.Logger
	unused  []string // pipelines that have the connector as a receiver, and are named by no rule
}

// downstream is what the Collector's routers of all signals have in common.
type downstream[C any] interface {
	Consumer(...pipeline.ID) (C, error)
	PipelineIDs() []pipeline.ID
}

func newRouter[B rules.Batch, C any](set connector.Settings, cfg *Config, next C, send func(C, context.Context, B) error) (*router[B], error) {
	signal := rules.SignalOf[B]()
	table, err := cfg.Compile(signal)
	if err != nil {
		return nil, err
	}
	pipelines, ok := any(next).(downstream[C])
	if !ok {
		return nil, fmt.Errorf("the next consumer, a %T, cannot select pipelines", next)
	}
	unused, err := checkWiring(signal, table, pipelines.PipelineIDs())
	if err != nil {
		return nil, err
	}
	r := &router[B]{table: table, logger: set.Logger, unused: unused}
	for _, ids := range table.Outputs() {
		c, consumerErr := pipelines.Consumer(ids...)
		if consumerErr != nil {
			return nil, consumerErr
		}
		r.outputs = append(r.outputs, func(ctx context.Context, batch B) error {
			if err := send(c, ctx, batch); err != nil {
				return fmt.Errorf("pipelines %v: %w", ids, err)
			}
			return nil
		})
	}
	telemetry, err := metadata.NewTelemetryBuilder(set.TelemetrySettings)
	if err != nil {
		return nil, err
	}
	r.applier = rules.NewApplier[B](table, apply.Telemetry{
		Logger:     set.Logger,
		Component:  attribute.String("connector", set.ID.String()),
		Items:      telemetry.ConnectorRoutingfilterItems,
		SpanEvents: telemetry.ConnectorRoutingfilterSpanEvents,
		Errors:     telemetry.ConnectorRoutingfilterErrors,
	})
	return r, nil
}

// checkWiring compares the pipelines that a table names with those that receive from the connector.
func checkWiring(signal rules.Signal, table *rules.Table, connected []pipeline.ID) (unused []string, err error) {
	list := table.Rules()
	defaults := table.Default().Pipelines
	if len(list) == 0 && len(defaults) == 0 {
		return nil, fmt.Errorf("'%[1]s': the connector is in a %[1]s pipeline, but has neither `rules` nor `default_pipelines` for them, and would drop everything", signal)
	}
	var errs []error
	named := map[pipeline.ID]bool{}
	check := func(key string, ids []pipeline.ID) {
		for _, id := range ids {
			named[id] = true
			if !slices.Contains(connected, id) {
				errs = append(errs, fmt.Errorf("%s: there is no pipeline %q with this connector among its receivers", key, id))
			}
		}
	}
	for i, rule := range list {
		check(errtext.RuleKey{List: string(signal) + "::rules", Index: i, Name: rule.Name}.Of("pipelines"), rule.Pipelines)
	}
	check(fmt.Sprintf("'%s::default_pipelines'", signal), defaults)
	for _, id := range connected {
		if !named[id] {
			unused = append(unused, id.String())
		}
	}
	slices.Sort(unused)
	return unused, errors.Join(errs...)
}

func (r *router[B]) Start(_ context.Context, host component.Host) error {
	r.applier.ReportStatusTo(host)
	rules.LogWarnings(r.logger, r.table)
	if len(r.unused) > 0 {
		r.logger.Warn("No rule sends anything to some pipelines", zap.String("pipelines", strings.Join(r.unused, ", ")))
	}
	return nil
}

func (*router[B]) Capabilities() consumer.Capabilities {
	return consumer.Capabilities{MutatesData: true}
}

// consume offers each output its part, whatever the others answer.
func (r *router[B]) consume(ctx context.Context, batch B) error {
	result, err := r.applier.Apply(ctx, batch)
	if err != nil {
		return consumererror.NewPermanent(err) // The same data would fail again.
	}
	var failures []failure[B]
	for _, part := range result.Parts {
		if err := r.outputs[part.Output](ctx, part.Batch); err != nil {
			failures = append(failures, failure[B]{err: err, part: part.Batch})
		}
	}
	return combine(failures)
}
