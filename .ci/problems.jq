# Turns the events of "go test -json" into a list of problems that fits on one screen.

def name: (.Package | ltrimstr("github.com/bulkhead-otel/bulkhead/")) + " " + (.Test // "(the package)");
def allowed_skips: $allowed | [scan("(?m)^([^#\\s]\\S*) +(\\S+) +# *\\S") | join(" ")];

. as $events
| def first_lines(n):
    . as $test
    | [$events[] | select(.Package == $test.Package and .Test == $test.Test) | .Output // empty]
    | map(select(test("^\\s*(===|---) ") | not) | rtrimstr("\n")[:200])
    | .[:n][];

  # A test's last event tells how it ended. One that only waits for its turn ends with "pause".
  map(select(.Action | IN("run", "pause", "cont", "pass", "fail", "skip")))
| group_by([.Package, .Test])
| map(last)
| map(select(.Test and (.Action | IN("run", "cont")))) as $unfinished
| map(select(.Test and .Action == "skip" and (name | IN(allowed_skips[]) | not))) as $skipped
| (map(select(.Action == "fail")) | sort_by(.Test == null, .Time)) as $failed
| ($failed[:1][] | select(.Test) | "The first failure begins:", first_lines(10)),
  ([
    ($unfinished[] | "HUNG OR CRASHED: \(name)"),
    ($failed[] | "FAILED: \(name)"),
    ($skipped[] | "SKIPPED, and not in .ci/allowed-skips: \(name)")
  ] | .[:12][], (length - 12 | select(. > 0) | "and \(.) more")),
  (select($failed == [] and all(.Test == null)) | "NO TEST RAN")
