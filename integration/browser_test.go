//go:build unix && !race

package integration

import (
	"bufio"
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/weir/weir/internal/testkit"
)

// A browser is one tab of a headless Chromium, driven through the DevTools protocol on a pair of pipes.
type browser struct {
	*process
	to      *os.File
	from    *bufio.Reader
	calls   int
	session string
}

// params are those of a DevTools method.
type params map[string]any

func (sh *shell) browser() *browser {
	sh.Helper()
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		testkit.Absent(sh, "chromium is not installed")
	}
	args := words("--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update " +
		"--disable-sync --no-proxy-server --hide-scrollbars --remote-debugging-pipe")
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	commands, to, err := os.Pipe()
	testkit.Check(sh, err)
	from, answers, err := os.Pipe()
	testkit.Check(sh, err)
	cmd := exec.Command(chromium, append(args, "--user-data-dir="+sh.TempDir(), "about:blank")...)
	cmd.ExtraFiles = []*os.File{commands, answers}
	b := &browser{process: sh.spawn(cmd), to: to, from: bufio.NewReader(from)}
	_, _ = commands.Close(), answers.Close()
	sh.Cleanup(func() { // it closes with its pipe, and only then do its helpers stop writing to the folder
		_ = to.Close()
		b.until("closed", func() bool { return fired(b.ended) })
		_ = from.Close()
	})

	var ids struct{ TargetID, SessionID string }
	b.call("Target.createTarget", params{"url": "about:blank"}, &ids)
	b.call("Target.attachToTarget", params{"targetId": ids.TargetID, "flatten": true}, &ids)
	b.session = ids.SessionID
	b.screen(1280, "light")
	return b
}

// call decodes a method's answer into result, unless that is nil.
func (b *browser) call(method string, p params, result any) {
	b.sh.Helper()
	b.calls++
	request := params{"id": b.calls, "method": method, "params": p}
	if b.session != "" {
		request["sessionId"] = b.session
	}
	testkit.Must(b.to.Write(append(testkit.Must(json.Marshal(request)), 0)))
	for {
		text, err := b.from.ReadBytes(0)
		if err != nil {
			b.sh.Fatalf("%s: %v: %s", method, err, b.stderr.String())
		}
		answer := struct {
			ID            int
			Result, Error json.RawMessage
		}{}
		if testkit.Check(b.sh, json.Unmarshal(text[:len(text)-1], &answer)); answer.ID != b.calls {
			continue // an event
		}
		if answer.Error != nil {
			b.sh.Fatalf("%s: %s", method, answer.Error)
		} else if result != nil {
			testkit.Check(b.sh, json.Unmarshal(answer.Result, result))
		}
		return
	}
}

func (b *browser) open(url string) { b.call("Page.navigate", params{"url": url}, nil) }

func (b *browser) screen(width int, scheme string) {
	b.call("Emulation.setDeviceMetricsOverride", params{"width": width, "height": 1100, "deviceScaleFactor": 1, "mobile": false}, nil)
	b.call("Emulation.setEmulatedMedia", params{"features": []params{{"name": "prefers-color-scheme", "value": scheme}}}, nil)
}

// eval returns the value of a JavaScript expression as text, or what it threw. $ is querySelector.
func (b *browser) eval(expression string) string {
	b.sh.Helper()
	var answer struct {
		Result struct{ Value, Description string }
	}
	b.call("Runtime.evaluate", params{"expression": "(($) => String(" + expression + "))((s) => document.querySelector(s))"}, &answer)
	return answer.Result.Value + answer.Result.Description
}

func (b *browser) wantTrue(expression string) {
	b.sh.Helper()
	if got := b.eval(expression); got != "true" {
		b.sh.Errorf("%s is %s", expression, got)
	}
}

// await waits for an expression to be true.
func (b *browser) await(expression string) {
	b.sh.Helper()
	for deadline := time.Now().Add(time.Minute); b.eval(expression) != "true"; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.sh.Fatalf("%s is still %s; the page says:\n%s", expression, b.eval(expression), b.eval("document.body.innerText"))
		}
	}
}

// shows waits for an element to be visible, with a text.
func (b *browser) shows(selector, text string) {
	b.sh.Helper()
	element := "$(" + quoted(selector) + ")"
	b.await(element + ".checkVisibility() && " + element + ".innerText.includes(" + quoted(text) + ")")
}

func quoted(text string) string { return string(testkit.Must(json.Marshal(text))) }

// mouse sends an event at so many pixels from the top left corner of an element.
func (b *browser) mouse(event, selector string, x, y float64) {
	b.sh.Helper()
	var at struct{ X, Y float64 }
	element := "$(" + quoted(selector) + ")"
	b.eval(element + `.scrollIntoView({block: "nearest"})`)
	testkit.Check(b.sh, json.Unmarshal([]byte(b.eval("JSON.stringify("+element+".getClientRects()[0])")), &at))
	button := "left"
	if event == "mouseMoved" {
		button = "none"
	}
	b.call("Input.dispatchMouseEvent", params{"type": event, "x": at.X + x, "y": at.Y + y, "button": button, "clickCount": 1}, nil)
}

// keys presses each of some keys, such as "Tab Enter".
func (b *browser) keys(names string) {
	codes := map[string]int{"Tab": 9, "Enter": 13, "End": 35, "ArrowLeft": 37, "ArrowRight": 39}
	for name := range strings.FieldsSeq(names) {
		for _, event := range []string{"keyDown", "keyUp"} {
			b.call("Input.dispatchKeyEvent", params{"type": event, "key": name, "code": name, "windowsVirtualKeyCode": codes[name]}, nil)
		}
	}
}
