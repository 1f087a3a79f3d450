package report

import (
	"encoding/json"
	"fmt"
	"html"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"geminga/linearizability"
	"geminga/model"
	"geminga/sim"
)

const hostile = `</script><!--"'><img src=x onerror=alert(1)>{{.}}`

func drawingOf(t *testing.T, text string) (d drawing) {
	t.Helper()
	data := regexp.MustCompile(`const drawing = (.*);</script>`).FindStringSubmatch(text)
	require.NotNil(t, data)
	require.NoError(t, json.Unmarshal([]byte(data[1]), &d))
	return d
}

// outOfOrder is a run in which a later send gets an earlier position, and every name is the given one.
func outOfOrder(name string) sim.Runner {
	return func(_ sim.Plan, options sim.RunOptions) (sim.Result, error) {
		h := &model.History{}
		producer := h.Open(model.Attachment{Role: model.Producer, Client: name, Broker: name, Topic: name, Name: name})
		h.Record(model.Event{Kind: model.Confirmed, Attachment: producer, Call: h.Record(model.Event{Kind: model.Attach, Attachment: producer})})
		for i := range 2 {
			digest := model.Digest(i + 1)
			h.Define(digest, model.Content{Producer: name})
			send := h.Record(model.Event{Kind: model.Send, Attachment: producer, Digest: digest, Count: 1})
			h.Record(model.Event{Kind: model.Confirmed, Attachment: producer, Call: send, Position: model.Position{Ledger: 1, Entry: int64(1 - i)}})
		}
		options.Judged(h)
		result := sim.Result{Workload: name}
		for _, v := range linearizability.Check(h).Violations {
			result.Failures = append(result.Failures, sim.Failure{Guarantee: string(v.Guarantee), Evidence: v.Evidence})
		}
		result.Failures = append(result.Failures[:1], sim.Failure{Guarantee: name, Evidence: name + "\n" + name})
		_, err := fmt.Fprintf(options.Log, "   1.000000 fault      fired: unload %s\n", name)
		return result, err
	}
}

func pageOf(t *testing.T, plan sim.Plan, run sim.Runner) string {
	t.Helper()
	var text strings.Builder
	require.NoError(t, write(&text, plan, run))
	return text.String()
}

func TestNamesStayText(t *testing.T) {
	text, plain := pageOf(t, sim.Plan{}, outOfOrder(hostile)), pageOf(t, sim.Plan{}, outOfOrder("plain"))
	require.Equal(t, strings.Count(plain, "<"), strings.Count(text, "<"))
	require.Contains(t, html.UnescapeString(text), hostile+": the append of (1,1) was over before the append of (1,0) began")
	d := drawingOf(t, text)
	require.Contains(t, d.Lanes, hostile)
	require.Len(t, d.Involved[0], 4)
	require.NotContains(t, string(script), "innerHTML")

	view := html.UnescapeString(regexp.MustCompile(`data-page="([^"]*)"`).FindStringSubmatch(text)[1])
	require.Contains(t, view, "append entry 0 (#5 to #6)")
	require.NotContains(t, view, "onerror")
}

func TestTheLogBecomesSpans(t *testing.T) {
	line := newTimeline()
	for at, note := range []string{
		"broker-1   boots",
		`metadata   put r1 "bundles/a/b/0" ` + "`" + `v1 {"address":"broker-1:6650"}` + "`",
		"fault      begins: partition broker-1 | bookie-1",
		"fault      fired: partition broker-1 | bookie-1",
		"fault      begins: pause broker-1",
		"fault      ends: partition broker-1 | bookie-1",
		"fault      fired: kill broker-1",
		`metadata   delete r2 "bundles/a/b/0"`,
		"broker-1   boots",
	} {
		_, err := fmt.Fprintf(line, "%4d.000000 %s\n", at, note)
		require.NoError(t, err)
	}
	var spans []string
	for _, i := range line.finish(10) {
		spans = append(spans, fmt.Sprintf("%s, %s: %s, %v to %v", i.Lane, i.Class, i.Label, i.From, i.To))
	}
	require.Equal(t, []string{
		"broker-1, owner: 1 bundle, 1 to 7", "broker-1, fault: partition, 2 to 5",
		"broker-1, idle: pause, 4 to 10", "broker-1, down: kill, 6 to 8",
	}, spans)
}

func TestARealRunIsDrawnAndNotChanged(t *testing.T) {
	plan, err := sim.NewPlan(2, "acks")
	require.NoError(t, err)
	plan.Incidents = []sim.Incident{{Steps: []sim.Step{{Kind: "kill", On: []string{"@owner"}, For: 1e8}, {Kind: "clock-skew", On: []string{"@owner"}}}}}
	result, err := sim.Run(plan, sim.RunOptions{})
	require.NoError(t, err)
	text := pageOf(t, plan, sim.Run)
	require.Contains(t, text, result.TraceHash)
	drawn := map[class]bool{}
	d := drawingOf(t, text)
	for _, i := range d.Items {
		drawn[i.Class] = true
	}
	for _, c := range []class{classFault, classDown, classOwner, classPhase, classOperation, classNote} {
		require.True(t, drawn[c], c)
	}
	require.Contains(t, d.Lanes, "client-1")
	require.NotContains(t, d.Lanes, "client-0")
}
