// Package git asks the git command about the repository that holds a tree.
package git

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

func run(ctx context.Context, dir string, env []string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	cmd.Env = append(cmd.Environ(), env...)
	out, err := cmd.Output()
	if message := strings.TrimSpace(stderr.String()); err != nil && message != "" {
		return "", fmt.Errorf("git: %s", strings.TrimPrefix(message, "fatal: "))
	}
	return strings.TrimSuffix(string(out), "\n"), err
}

// Export writes the folder dir, as it was at ref, somewhere under scratch and
// returns its path. The repository's own index and work tree are not touched.
func Export(ctx context.Context, dir, ref, scratch string) (string, error) {
	gitDir, err := run(ctx, dir, nil, "rev-parse", "--absolute-git-dir")
	if err != nil {
		return "", err
	}
	commit, err := run(ctx, dir, nil, "rev-parse", "--quiet", "--verify", "--end-of-options", ref+"^{commit}")
	if err != nil {
		return "", fmt.Errorf("git has no commit %q", ref)
	}
	root := filepath.Join(scratch, "tree")
	if err := os.Mkdir(root, 0o700); err != nil {
		return "", err
	}
	folder, err := run(ctx, dir, nil, "rev-parse", "--quiet", "--verify", commit+":./")
	if err != nil {
		return root, ctx.Err() // the folder did not exist then
	}
	env := []string{"GIT_DIR=" + gitDir, "GIT_WORK_TREE=" + root, "GIT_INDEX_FILE=" + filepath.Join(scratch, "index")}
	_, err = run(ctx, root, env, "read-tree", "--reset", "-u", "--no-sparse-checkout", "--no-recurse-submodules", folder)
	return root, err
}

// Describe returns the commit that dir has checked out, and whether its files
// differ from that. Outside a repository the commit is "".
func Describe(ctx context.Context, dir string) (commit string, dirty bool) {
	commit, err := run(ctx, dir, nil, "rev-parse", "--verify", "--quiet", "HEAD")
	if err != nil {
		return "", false
	}
	treePaths := []string{"manifests", "overlays", "vms", "dns", "files", "cluster.toml.tmpl"}
	changes, _ := run(ctx, dir, nil, append([]string{"--no-optional-locks", "status", "--porcelain", "--"}, treePaths...)...)
	return commit, changes != ""
}

// Prefix returns the path from the root of its repository to dir, or "".
func Prefix(ctx context.Context, dir string) string {
	prefix, _ := run(ctx, dir, nil, "rev-parse", "--show-prefix")
	return prefix
}
