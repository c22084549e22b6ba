//go:build unix && !race

package integration

import (
	"bufio"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/weir/weir/internal/testkit"
)

// dockerFunction stands in for the docker command in a script. It passes its
// arguments to the test, and runs the line that comes back.
const dockerFunction = `docker() { (IFS='	'; printf '%s\n' "$*") >&3; read -r answer <&4; eval "$answer"; }
`

// An engine does to a composition's processes what Docker would do to containers.
// It fails the test at a command or a flag that it does not know.
type engine struct {
	*composition
	project composeProject
	// whileDown, if set, is called when a service has stopped and before it is replaced.
	whileDown func(name string)
}

// script runs shell commands in the project's folder, and returns their output.
func (e *engine) script(text string) string {
	e.Helper()
	text = regexp.MustCompile(`127\.0\.0\.1:\d+`).ReplaceAllStringFunc(text, e.forwarded)
	calls, callsEnd, err := os.Pipe()
	testkit.Check(e, err)
	answersEnd, answers, err := os.Pipe()
	testkit.Check(e, err)
	defer func() { _, _ = calls.Close(), answers.Close() }()

	cmd := exec.CommandContext(e.Context(), "sh", "-ec", dockerFunction+text)
	cmd.Dir, cmd.Env, cmd.ExtraFiles = e.dir, []string{"PATH=" + os.Getenv("PATH")}, []*os.File{callsEnd, answersEnd}
	p := e.spawn(cmd)
	_, _ = callsEnd.Close(), answersEnd.Close()
	for lines := bufio.NewScanner(calls); lines.Scan(); {
		testkit.Must(fmt.Fprintln(answers, shellLine(e.docker(strings.Split(lines.Text(), "\t")))))
	}
	p.exits(0)
	return p.stdout.String()
}

// forwarded returns what stands for an address of the host.
func (e *engine) forwarded(address string) string {
	for name, service := range e.services {
		for _, port := range service.Ports {
			if port.HostIP+":"+port.Published == address {
				return e.published(name, port.Target)
			}
		}
	}
	e.Fatalf("no service publishes %s", address)
	return ""
}

func shellLine(cmd *exec.Cmd) string {
	if cmd == nil {
		return "true"
	}
	line := "env -i"
	for _, word := range slices.Concat(cmd.Env, cmd.Args) {
		line += " '" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return line
}

// docker carries out a command, and returns what is left for the script to run, if anything.
func (e *engine) docker(args []string) *exec.Cmd {
	e.Helper()
	var rest []string
	is := func(command string) bool {
		n := len(words(command))
		rest = args[min(n, len(args)):]
		return slices.Equal(args[:len(args)-len(rest)], words(command))
	}
	switch {
	case is("compose build") && len(rest) == 0: // unpackImage has done that
	case is("compose up --build --wait") && len(rest) == 0, is("compose up --wait") && len(rest) == 0:
		e.replaceChanged()
	case is("compose up --wait --no-deps --force-recreate"):
		e.resolve()
		e.replace(rest)
	case is("compose rm --stop --force") && len(rest) == 1:
		e.stop(rest[0])
	case is("volume rm") && len(rest) == 1:
		e.removeVolume(rest[0])
	case is("compose exec -T") && len(rest) > 1:
		return e.inside(rest[0], append([]string{"/bin/" + rest[1]}, rest[2:]...))
	case is("compose run --rm --no-deps -T"):
		return e.oneOff(rest)
	default:
		e.Fatalf("the test cannot do docker %q", args)
	}
	return nil
}

// resolve reads the project's files and its .env again.
func (e *engine) resolve() {
	e.Helper()
	project, complaint := resolveProject(e.T, e.dir, nil)
	if project.Services == nil || complaint != "" {
		e.Fatalf("docker-compose says %q", complaint)
	}
	e.project, e.services, e.secrets = project, project.Services, project.Secrets
}

func (e *engine) replaceChanged() {
	e.Helper()
	before := e.project.Services
	e.resolve()
	e.replace(slices.DeleteFunc(slices.Collect(maps.Keys(e.services)), func(name string) bool {
		return e.services[name].Profiles != nil || reflect.DeepEqual(before[name], e.services[name])
	}))
}

// replace stops services together, starts them, and waits until they are healthy.
func (e *engine) replace(names []string) {
	e.Helper()
	for _, name := range names {
		e.stop(name)
	}
	e.up(names...)
	for _, name := range names {
		e.awaitHealth(name, true)
	}
}

func (e *engine) stop(name string) {
	e.Helper()
	if p := e.running[name]; p != nil && !fired(p.ended) {
		p.stopsCleanly()
		if e.whileDown != nil {
			e.whileDown(name)
		}
	}
}

func (e *engine) removeVolume(volume string) {
	e.Helper()
	for name, service := range e.services {
		for _, mount := range service.Volumes {
			if e.project.Volumes[mount.Source].Name == volume && fired(e.running[name].ended) {
				testkit.Check(e, os.RemoveAll(e.locate(name, mount.Target)))
				return
			}
		}
	}
	e.Fatalf("no stopped service has the volume %s", volume)
}

// oneOff prepares the command of docker compose run.
func (e *engine) oneOff(args []string) *exec.Cmd {
	e.Helper()
	var mounts []struct{ Type, Source, Target string }
	for ; strings.HasPrefix(args[0], "-"); args = args[2:] {
		switch args[0] {
		case "--user": // a process has the caller's already
		case "--volume":
			paths := strings.Split(args[1], ":")
			testkit.Must(os.Stat(paths[0])) // Docker would make it, for root
			mounts = append(mounts, struct{ Type, Source, Target string }{"bind", paths[0], paths[1]})
		default:
			e.Fatalf("the test cannot do docker compose run %s", args[0])
		}
	}
	const name = "one-off"
	service := e.services[args[0]]
	service.Volumes = slices.Concat(service.Volumes, mounts)
	e.services[name] = service
	defer delete(e.services, name)
	return e.inside(name, slices.Concat(e.image.entrypoint, args[1:]))
}
