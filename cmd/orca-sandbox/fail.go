package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

// controlVariable holds the address at which a sandbox takes orders.
const controlVariable = "ORCA_SANDBOX_URL"

func failCommand() *cobra.Command {
	image := orderCommand(http.MethodPut, "image IMAGE", "Make an image, as the plan spells it, fail to be pulled")
	image.Flags().Bool("crash", false, "let it be pulled, and have its containers exit at once")
	cmd := orderGroup("fail", "Inside the sandbox, make an image, a job or a VM fail", image,
		orderCommand(http.MethodPut, "job NAME", "Make each run of a job fail"),
		orderCommand(http.MethodPut, "vm NAME", "Make a VM's server stop answering, until it is mended or replaced"))
	cmd.Example = "  orca-sandbox fail image postgres:18 --crash\n  orca-sandbox fail vm vm-data"
	return cmd
}

func mendCommand() *cobra.Command {
	cmd := orderGroup("mend", "Inside the sandbox, undo a fail",
		orderCommand(http.MethodDelete, "image IMAGE", "Let an image be pulled, and its new containers run"),
		orderCommand(http.MethodDelete, "job NAME", "Let a job succeed"),
		orderCommand(http.MethodDelete, "vm NAME", "Let a VM answer again"))
	cmd.Example = "  orca-sandbox mend vm vm-data"
	return cmd
}

func orderGroup(name, short string, orders ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: name, Short: short, Args: cobra.ArbitraryArgs,
		RunE: func(*cobra.Command, []string) error {
			return fmt.Errorf("say what to %s: image IMAGE, job NAME or vm NAME", name)
		},
	}
	cmd.AddCommand(orders...)
	return cmd
}

func orderCommand(method, use, short string) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 || args[0] == "" {
				return fmt.Errorf("name one %s: %s", cmd.Name(), cmd.UseLine())
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			crash, _ := cmd.Flags().GetBool("crash") // false where there is no such flag
			answer, err := order(method, cmd.Name(), url.Values{"name": args, "crash": {strconv.FormatBool(crash)}})
			if err != nil {
				return err
			}
			fmt.Println(answer)
			return nil
		},
	}
}

// order sends a request to the sandbox that this process runs in, and returns what it says.
func order(method, kind string, query url.Values) (string, error) {
	base, err := url.Parse(os.Getenv(controlVariable))
	if err != nil || base.Scheme != "http" || base.Hostname() != "127.0.0.1" {
		return "", errors.New("fail and mend work only inside the sandbox: start one with `orca-sandbox --env NAME`")
	}
	req, err := http.NewRequest(method, base.JoinPath(kind).String()+"?"+query.Encode(), nil)
	if err != nil {
		return "", err
	}
	client := http.Client{
		Timeout:       time.Minute,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	gone := fmt.Errorf("the sandbox that %s names has ended: start another with `orca-sandbox --env NAME`", controlVariable)
	resp, err := client.Do(req)
	if err != nil {
		return "", gone
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return "", gone
	}
	switch answer := strings.TrimSpace(string(body)); resp.StatusCode {
	case http.StatusOK:
		return answer, nil
	case http.StatusConflict:
		return "", errors.New(answer)
	}
	return "", gone
}
