//go:build linux

// Package official starts the driver of each official client library, inside the namespaces of package isolate.
package official

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"sync"

	"github.com/varvemq/varve/test/interop/driver"
	"github.com/varvemq/varve/test/interop/isolate"
)

// Command prepares a driver that writes only under home.
type Command func(home string) (*exec.Cmd, error)

// The libraries of the classic protocol, and the gRPC SDKs, which test/sdk/install must have installed.
var (
	Go    Command = func(home string) (*exec.Cmd, error) { return program(home, filepath.Join(isolate.WorkDir, "godriver")) }
	Java4         = classicJava("v4")
	Java5         = classicJava("v5")

	JavaSDK Command = func(home string) (*exec.Cmd, error) { return driver.Java(inSDK("java"), home, "interop.Sdk") }
	Python  Command = func(home string) (*exec.Cmd, error) {
		return program(home, inSDK("python/.venv/bin/python"), inSDK("python/driver.py"))
	}
	Node Command = func(home string) (*exec.Cmd, error) { return program(home, "node", inSDK("node/driver.mjs")) }
)

// discovery stands in for the web server where Java looks for name servers, and lasts as long as the run.
var discovery = sync.OnceValue(func() string { return httptest.NewServer(http.NotFoundHandler()).Listener.Addr().String() })

func classicJava(module string) Command {
	return func(home string) (*exec.Cmd, error) {
		return driver.Java(filepath.Join(isolate.Repository, "test/interop/java", module), home, "-Drocketmq.namesrv.domain="+discovery(), "interop.Main")
	}
}

func inSDK(path string) string { return filepath.Join(isolate.Repository, "test/sdk", path) }

func program(home, name string, args ...string) (*exec.Cmd, error) {
	cmd := exec.Command(name, args...)
	cmd.Env = []string{"HOME=" + home} // The libraries write their logs under it.
	return cmd, nil
}

// Start runs the driver, with a home of this name in isolate.WorkDir, and further variables as NAME=value.
func (c Command) Start(name string, environment ...string) (process *driver.Process, err error) {
	home := filepath.Join(isolate.WorkDir, name)
	cmd, err := c(home)
	if err == nil {
		cmd.Env = append(cmd.Env, environment...)
		err = os.MkdirAll(home, 0o755)
	}
	if err == nil {
		process, err = driver.Start(cmd, filepath.Join(home, "driver.log"))
	}
	if err != nil {
		return nil, fmt.Errorf("starting the %s driver: %w", name, err)
	}
	return process, nil
}
