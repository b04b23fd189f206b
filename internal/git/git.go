// Package git asks the git command about the repository that holds a tree.
package git

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// treePaths are the parts of a tree that are read without being named.
func treePaths() []string {
	return []string{"manifests", "overlays", "vms", "dns", "files", "cluster.toml.tmpl"}
}

// run runs git in dir. Of what a hook inherits about its repository, only env counts.
func run(ctx context.Context, dir string, env []string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	cmd.Env = append(slices.DeleteFunc(cmd.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains([]string{"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX"}, name)
	}), env...)
	out, err := cmd.Output()
	if message := strings.TrimSpace(stderr.String()); err != nil && message != "" {
		return "", fmt.Errorf("git: %s", strings.TrimPrefix(message, "fatal: "))
	}
	return strings.TrimSuffix(string(out), "\n"), err
}

// locate returns the variables that lead git to the repository of dir, if it needs any. Those that a hook
// inherits hold only in the folder where git has started it, so what is found from dir comes first.
func locate(ctx context.Context, dir string) []string {
	inherited := map[string]string{}
	for _, variable := range new(exec.Cmd).Environ() { // what git would be given
		name, value, _ := strings.Cut(variable, "=")
		inherited[name] = value
	}
	gitDir, workTree := inherited["GIT_DIR"], inherited["GIT_WORK_TREE"]
	if gitDir == "" {
		return nil
	}
	if !filepath.IsAbs(workTree) {
		if _, err := run(ctx, dir, nil, "rev-parse", "--show-toplevel"); err == nil {
			return nil
		}
	}
	gitDir, _ = filepath.Abs(gitDir)
	workTree, _ = filepath.Abs(workTree)
	return []string{"GIT_DIR=" + gitDir, "GIT_WORK_TREE=" + workTree}
}

// Export writes the folder dir, as it was at ref and with its submodules, somewhere under scratch
// and returns its path. The repository's own index and work tree are not touched.
func Export(ctx context.Context, dir, ref, scratch string) (string, error) {
	env := locate(ctx, dir)
	gitDir, err := run(ctx, dir, env, "rev-parse", "--absolute-git-dir")
	if err != nil {
		return "", err
	}
	commit, err := run(ctx, dir, env, "rev-parse", "--quiet", "--verify", "--end-of-options", ref+"^{commit}")
	if err != nil {
		return "", fmt.Errorf("git has no commit %q", ref)
	}
	e := export{dir: dir, root: filepath.Join(scratch, "tree"), scratch: scratch}
	if err := os.Mkdir(e.root, 0o700); err != nil {
		return "", err
	}
	folder, err := run(ctx, dir, env, "rev-parse", "--quiet", "--verify", commit+":./")
	if err != nil {
		return e.root, ctx.Err() // the folder did not exist then
	}
	return e.root, e.write(ctx, gitDir, folder, ".")
}

// An export copies the past of dir to root.
type export struct{ dir, root, scratch string }

// write puts a tree of one repository at a path, and then each of its submodules.
func (e export) write(ctx context.Context, gitDir, tree, at string) error {
	target, index := filepath.Join(e.root, at), filepath.Join(e.scratch, "index-"+rand.Text())
	env := []string{"GIT_DIR=" + gitDir, "GIT_WORK_TREE=" + target, "GIT_INDEX_FILE=" + index}
	if _, err := run(ctx, target, env, "read-tree", "--reset", "-u", "--no-sparse-checkout", "--no-recurse-submodules", tree); err != nil {
		return err
	}
	entries, err := run(ctx, target, env, "ls-tree", "-r", "-z", "--full-tree", tree)
	if err != nil {
		return err
	}
	for entry := range strings.SplitSeq(entries, "\x00") {
		link, isSubmodule := strings.CutPrefix(entry, "160000 commit ")
		if !isSubmodule {
			continue
		}
		commit, name, _ := strings.Cut(link, "\t")
		name = path.Join(at, name)
		subDir, err := run(ctx, e.dir, nil, "rev-parse", "--resolve-git-dir", filepath.Join(e.dir, name, ".git"))
		if err == nil {
			err = e.write(ctx, subDir, commit, name)
		}
		// A file that is missing from any other place is an error of whatever names it.
		if top, _, _ := strings.Cut(name, "/"); err != nil && slices.Contains(treePaths(), top) {
			return fmt.Errorf("the submodule %s cannot be read at %.10s: %w\nCheck it out, and fetch that commit", name, commit, err)
		}
	}
	return nil
}

// Describe returns the commit that dir has checked out, and whether its files
// differ from that. Outside a repository the commit is "".
func Describe(ctx context.Context, dir string) (commit string, dirty bool) {
	env := locate(ctx, dir)
	commit, err := run(ctx, dir, env, "rev-parse", "--verify", "--quiet", "HEAD")
	if err != nil {
		return "", false
	}
	status := []string{"--no-optional-locks", "status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=none", "--"}
	changes, _ := run(ctx, dir, env, append(status, treePaths()...)...)
	return commit, changes != ""
}

// Prefix returns the path from the root of its repository to dir, or "".
func Prefix(ctx context.Context, dir string) string {
	prefix, _ := run(ctx, dir, locate(ctx, dir), "rev-parse", "--show-prefix")
	return prefix
}

// WouldAdd reports whether a file, which need not exist, lies in the repository of dir and is not ignored.
func WouldAdd(ctx context.Context, dir, file string) bool {
	_, err := run(ctx, dir, locate(ctx, dir), "check-ignore", "--quiet", "--", file)
	exit, failed := errors.AsType[*exec.ExitError](err)
	return failed && exit.ExitCode() == 1 // outside the repository it is 128
}
