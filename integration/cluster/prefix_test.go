package cluster

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/testkit"
)

func TestAPrefixKeepsDeploymentsApart(t *testing.T) {
	t.Parallel()
	s := startAlone(t, "")
	js, plain, blue := bystander(t, s.url()), s.url(), s.url()+"?prefix=blue-2"
	heard := testkit.Must(js.Conn().SubscribeSync("weir.>"))
	testkit.Check(t, js.Conn().Flush())

	// What a killed node of the other deployment left, which is not blue's to sweep.
	for _, prefix := range []string{"weir", "blue-2"} {
		testkit.Must(js.CreateStream(t.Context(), natsjs.StreamConfig{
			Name: strings.ToUpper(prefix) + "_INBOX_n_OLD", Subjects: []string{prefix + ".data.n.OLD.>"}, NoAck: true,
		}))
	}
	node, err := broker.Open(t.Context(), broker.Config{Name: "n", URL: blue, DeliveryTimeout: 5 * time.Second})
	testkit.Check(t, err)
	eventually(t, func() error {
		return wantEqual("blue's old inbox is there", slices.Contains(streams(t, js, ">"), "BLUE-2_INBOX_n_OLD"), false)
	})
	testkit.Check(t, node.Close())
	send(t, blue, "same")
	send(t, blue, "only-blue")
	if got := fmt.Sprint(streams(t, js, "weir.>")); got != "[WEIR_INBOX_n_OLD]" {
		t.Errorf("the other deployment has %s", got)
	}
	if count, _, _ := heard.Pending(); count > 0 {
		t.Errorf("blue published to %s", testkit.Must(heard.NextMsg(patience)).Subject)
	}
	testkit.Check(t, heard.Unsubscribe())

	// The same names, of nodes and of exchanges, at the same time.
	var jobs []*job
	for _, url := range []string{plain, blue} {
		jobs = append(jobs, newJob(t, "twin", false, func(int) string { return url }).start())
	}
	for _, j := range jobs {
		j.wantExact()
	}
	runWeir(t, plain, 0, "send", "same", file(t, "other.csv", "other\n1\n"))
	if listed, _ := runWeir(t, plain, 0, "ls"); strings.Contains(listed, "only-blue") || !strings.Contains(listed, "same") {
		t.Errorf("the other deployment lists %s", listed)
	}
	runWeir(t, plain, 1, "rm", "only-blue")
	runWeir(t, plain, 0, "rm", "same")
	listed, _ := runWeir(t, blue, 0, "ls")
	wantTexts(t, listed, "same", "only-blue")
	wantSent(t, blue, "same")
	for _, name := range streams(t, js, "blue-2.>") {
		if !strings.HasPrefix(name, "BLUE-2_") {
			t.Errorf("blue has the stream %s", name)
		}
	}
}
