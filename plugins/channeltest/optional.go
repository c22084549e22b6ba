package channeltest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/weir/weir/plugins"
	"github.com/weir/weir/plugins/internal/guard"
)

// optionalChecks are for the interfaces that work only compiled in.
var optionalChecks = []check{
	{"Count is exact", "LogCounter.Count returns how many entries each log has under a prefix. It sees every Append and Drop that has returned.", onAbility(checkCount)},
	{"Scan has every record in order", "RecordScanner.Scan is Read for the records under a prefix, in the order in which they were written.", onAbility(checkScan)},
	{"Status is that of a store that works", "StatusReporter.Status returns an error if the store could not take an exchange. Missing names some of its Servers.", onAbility(checkStatus)},
	{"Direct never waits", "DirectTransport.Direct never waits, and may be called at any time, even after Close.", checkDirect},
	{"a survey reaches every node", "Survey.Ask returns the answers that come promptly, this node's own among them. Calls may overlap.", checkSurvey},
	{"news reaches those that listen", "NewsSurvey.Tell sends news of up to 64 KiB to the nodes that listen. Recall is Ask, for the answers of Remember.", checkNews},
}

// onlyCompiledIn is why a check of such an interface is skipped.
const onlyCompiledIn = "it lacks this ability, which works only compiled in"

func onAbility[A plugins.Store](run func(*shelf, A)) func(*trial) {
	return onVolume(func(s *shelf) {
		if able, ok := guard.UnwrapStore(s.store).(A); ok {
			run(s.elsewhere(), able) // so that one store writes, and the other is asked
		} else {
			s.skip(onlyCompiledIn)
		}
	})
}

// ask is succeed for a method that the guard's store lacks.
func ask[T any](s *shelf, method string, call func(context.Context) (T, error)) T {
	return succeed(s, "called "+method, func() (T, error) { return guard.Call(s.ctx, s.guard, method, call) })
}

func checkCount(s *shelf, counter plugins.LogCounter) {
	const prefix = "data.n_1"
	count := func() map[string]uint64 {
		return ask(s, "Count", func(ctx context.Context) (map[string]uint64, error) { return counter.Count(ctx, s.volume, prefix) })
	}
	var frames []plugins.Frame
	for _, log := range []string{prefix + "0.0", "data.N_1.0", "data.nx1.0"} {
		frames = append(frames, logFrames(log, 1, 20)...)
	}
	for i := range overAPage {
		frames = append(frames, logFrames(fmt.Sprint(prefix, ".", i), 1+i%3, 20)...)
	}
	count() // which a store must not remember
	s.append(frames...)
	counts := count()
	for i := range overAPage {
		log := fmt.Sprint(prefix, ".", i)
		entries := uint64(1 + i%3)
		if counts[log] > entries { // a repeat is an entry
			entries = uint64(len(s.read(log, "", 64<<10)))
		}
		s.want(counts[log] == entries, "appended to over 1,000 logs, and called Count", fmt.Sprint(entries, " for ", log), "%d", counts[log])
	}
	s.want(len(counts) == overAPage, "called Count for "+prefix, fmt.Sprint("only the ", overAPage, " logs under it"), "%d", len(counts))
	s.drop(prefix)
	for log, n := range count() {
		s.want(n == 0, "dropped logs, and called Count", "no entries", "%d for %s", n, log)
	}
}

func checkScan(s *shelf, scanner plugins.RecordScanner) {
	var want, got []string
	after := ""
	scan := func() {
		for range 1000 {
			entries := ask(s, "Scan", func(ctx context.Context) ([]plugins.Entry, error) {
				return scanner.Scan(ctx, s.volume, "commit_", after, 100)
			})
			if len(entries) == 0 {
				return
			}
			for _, entry := range entries {
				if record := entry.Channel + "=" + string(entry.Payload); !slices.ContainsFunc(got, func(r string) bool { return strings.HasPrefix(r, entry.Channel+"=") }) {
					got = append(got, record)
				}
				after = entry.Position
			}
		}
	}
	s.claim("commitx.0", "another prefix")
	s.append(logFrames("commit_.log", 1, 20)...)
	for i := range 30 {
		key := fmt.Sprint("commit_.", i*7%30) // in no order of keys
		want = append(want, key+"="+s.claim(key, fmt.Sprint("value ", i)))
		if s.claim(key, "late"); i%10 == 9 {
			scan()
		}
	}
	s.want(slices.Equal(got, want), "claimed 30 keys, and scanned on after each ten", fmt.Sprintf("%.100q", want), "%.100q", got)
}

func checkStatus(s *shelf, reporter plugins.StatusReporter) {
	status := ask(s, "Status", reporter.Status)
	s.want(len(status.Missing) < max(status.Servers, 1), "created a volume, and called Status", "fewer Missing than Servers", "%+v", status)
}

func checkDirect(t *trial) {
	a, b := t.pair()
	if t.isOver() {
		return
	}
	direct, ok := guard.UnwrapTransport(a.transport).(plugins.DirectTransport)
	if !ok {
		t.skip(onlyCompiledIn)
		return
	}
	ended, cancel := context.WithCancel(t.ctx)
	cancel()
	isDirect := func(node string) bool {
		is, _ := guard.Call(ended, t.guard, "Direct", func(context.Context) (bool, error) { return direct.Direct(node), nil }) // the guard has any error
		return is
	}
	isDirect(b.name)
	t.want(!isDirect(t.prefix+"nobody"), "called Direct for a node that does not exist", "false", "true")
	t.wantNoError("called Close", a.close())
	isDirect(b.name)
}

// surveys opens two, each of which answers with a text of its own.
func (t *trial) surveys() (all [2]plugins.Survey, answers [2]string) {
	driver, ok := t.Driver.(plugins.SurveyDriver)
	if !ok {
		t.skip(onlyCompiledIn)
	}
	for i := 0; i < len(all) && !t.isOver(); i++ {
		answers[i] = t.prefix + strings.Repeat(fmt.Sprint(i), 1+i*2<<20) // a busy node has much to tell
		ctx, cancel := context.WithCancel(t.ctx)
		survey, err := guard.Call(ctx, t.guard, "OpenSurvey", func(ctx context.Context) (plugins.Survey, error) {
			return driver.OpenSurvey(ctx, t.options(t.prefix+"survey"), func() []byte { return []byte(answers[i]) })
		})
		if cancel(); t.wantNoError("called OpenSurvey", err) {
			all[i] = survey
			t.closing(func() error { return t.guard.Close(survey) })
		}
	}
	return all, answers
}

// wantAnswers asks until all of some answers have come, among those of whichever other nodes.
func (t *trial) wantAnswers(method string, ask func(context.Context) ([][]byte, error), want ...string) {
	var got [][]byte
	t.want(t.until(func() bool {
		got, _ = guard.Call(t.ctx, t.guard, method, ask) // the guard keeps the error
		return !slices.ContainsFunc(want, func(answer string) bool {
			return !slices.ContainsFunc(got, func(b []byte) bool { return string(b) == answer })
		})
	}), "opened two surveys, and called "+method, "the whole answer of each", "%d answers, without those", len(got))
}

func checkSurvey(t *trial) {
	if all, answers := t.surveys(); !t.isOver() {
		together(4, func(i int) { t.wantAnswers("Ask", all[i%2].Ask, answers[:]...) })
	}
}

func checkNews(t *trial) {
	all, _ := t.surveys()
	teller, ok := all[0].(plugins.NewsSurvey)
	if !ok || t.isOver() {
		t.skip(onlyCompiledIn)
		return
	}
	listener, news := all[1].(plugins.NewsSurvey), t.prefix+strings.Repeat("n", 64<<10-len(t.prefix))
	var heard atomic.Bool
	t.wantNoError("called Listen", listener.Listen(func(got []byte) { heard.CompareAndSwap(false, string(got) == news) }))
	t.wantNoError("called Remember", listener.Remember(func() []byte { return []byte(t.prefix) }))
	t.want(t.until(func() bool {
		_ = t.guard.Do(t.ctx, "Tell", func(context.Context) error { return teller.Tell([]byte(news)) }) // the guard keeps the error
		return heard.Load()
	}), "told news of 64 KiB, again and again", "that a node which listens hears it", "it never did")
	t.wantAnswers("Recall", teller.Recall, t.prefix)
}
