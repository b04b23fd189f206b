// Bench measures orca beside its peers, and prints a Markdown table, each row as
// soon as it is known. Start it with test/bench/run, which provides the peers
// and the cloud. The method is in docs/benchmarks.md.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
)

// A bench is one run of the benchmark.
type bench struct {
	bin     string // holds orca and orca-sandbox
	peers   string // the conda prefix
	scratch string
}

func main() {
	var b bench
	flag.StringVar(&b.bin, "bin", "", "the absolute `folder` of orca and orca-sandbox")
	flag.StringVar(&b.peers, "peers", "", "the absolute `prefix` under which the peers are installed")
	flag.Parse()
	if err := b.run(flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func (b *bench) run(parts []string) (err error) {
	// Ctrl-C ends the command at hand, and what it built in the cloud is removed.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	b.scratch, err = os.MkdirTemp("", "orca-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(b.scratch)

	// Conda keeps a file named NAME-VERSION-BUILD.json for each package.
	packages, _ := filepath.Glob(filepath.Join(b.peers, "conda-meta", "*.json"))
	fmt.Printf("%s/%s, %d cores, %s. Peers:\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version())
	for _, file := range packages {
		name := filepath.Base(file)
		fmt.Println("-", name[:strings.LastIndexByte(name, '-')])
	}
	fmt.Print("\n| Work | Peer | orca | Ratio |\n|---|---|---|---|\n")
	for _, part := range parts {
		switch part {
		case "offline":
			err = b.offline(ctx)
		case "growth":
			err = b.growth(ctx)
		case "waits":
			err = b.waits(ctx)
		case "cloud":
			err = b.cloud(ctx)
		default:
			err = fmt.Errorf("there is no part %q: choose offline, growth, waits or cloud", part)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func row(work, peer, orca, ratio string) {
	fmt.Printf("| %s | %s | %s | %s |\n", work, peer, orca, ratio)
}

// files maps paths to their text.
type files map[string]string

// folder writes the files into a new folder of the scratch space, and returns that.
func (b *bench) folder(content files) (string, error) {
	dir, err := os.MkdirTemp(b.scratch, "")
	if err != nil {
		return "", err
	}
	for name, text := range content {
		name = filepath.Join(dir, name)
		if err := cmp.Or(os.MkdirAll(filepath.Dir(name), 0o777), os.WriteFile(name, []byte(text), 0o666)); err != nil {
			return "", err
		}
	}
	return dir, nil
}
