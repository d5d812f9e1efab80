//go:build linux

package migration

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/varvemq/varve/test/interop/driver"
	"github.com/varvemq/varve/test/interop/isolate"
)

// site is one RocketMQ installation and the operator's shell there, on the hundred ports from its first.
type site struct {
	*testing.T
	dir          string
	port         int
	admin        int // the port that varve's commands ask
	started      int
	java, golang *client
	broker       *exec.Cmd
}

// The ports of a site, from its first. Each Varve node has ten, from varvePorts on.
const (
	nameServerPort = 0
	brokerPort     = 11
	varvePorts     = 20
)

func local(port int) string { return fmt.Sprint("127.0.0.1:", port) }

func (s *site) nameServer() string { return local(s.port + nameServerPort) }

func (s *site) path(names ...string) string { return filepath.Join(s.dir, filepath.Join(names...)) }

func (s *site) write(name string, lines ...string) {
	s.Helper()
	must(s.T, os.MkdirAll(filepath.Dir(s.path(name)), 0o755))
	must(s.T, os.WriteFile(s.path(name), []byte(strings.Join(lines, "\n")+"\n"), 0o755))
}

// install writes the scripts of the RocketMQ that a Maven module resolves, and starts nothing.
func install(t *testing.T, port int, servers string) *site {
	s := &site{T: t, dir: filepath.Join(isolate.WorkDir, t.Name()), port: port, admin: port + varvePorts + 2}
	servers, err := filepath.Abs(servers)
	must(t, err)
	for script, class := range map[string]string{
		"mqnamesrv": "namesrv.NamesrvStartup", "mqbroker": "broker.BrokerStartup", "mqadmin": "tools.command.MQAdminStartup",
	} {
		cmd, err := driver.Java(servers, s.dir, "-Drocketmq.namesrv.domain="+s.nameServer(), // The default is a host on the internet.
			// These make each start quicker: no certificate is generated, and no appenders are set up.
			"-Dtls.server.mode=disabled", "-Drmq.logback.configurationFile="+s.path("conf", "logback_broker.xml"),
			"--add-opens=java.base/java.nio=ALL-UNNAMED", "--add-opens=java.base/sun.nio.ch=ALL-UNNAMED",
			"--add-opens=java.base/jdk.internal.ref=ALL-UNNAMED", "org.apache.rocketmq."+class)
		must(t, err)
		s.write("bin/"+script, "#!/bin/sh", "exec '"+strings.Join(cmd.Args, "' '")+`' "$@"`)
	}
	for _, name := range []string{"namesrv", "broker", "tools"} { // Release 4 does not start without them.
		s.write("conf/logback_"+name+".xml", `<configuration><root level="OFF"/></configuration>`)
	}
	return s
}

// newSite starts a name server, a broker, and the drivers of two clients.
func newSite(t *testing.T, port int, servers, clients string, settings ...string) *site {
	s := install(t, port, servers)
	s.write("namesrv.conf", fmt.Sprint("listenPort=", port+nameServerPort))
	s.write("broker.conf", append([]string{
		"brokerName=broker-a", "brokerIP1=127.0.0.1", "brokerIP2=127.0.0.1", "namesrvAddr=" + s.nameServer(), fmt.Sprint("listenPort=", port+brokerPort),
		fmt.Sprint("haListenPort=", port+brokerPort+1), "storePathRootDir=" + s.path("store"),
		"mappedFileSizeCommitLog=131072", "mappedFileSizeConsumeQueue=600", "maxHashSlotNum=1000", "maxIndexNum=4000",
		"waitTimeMillsInSendQueue=30000", "osPageCacheBusyTimeOutMills=30000", "registerBrokerTimeoutMills=30000", "flushConsumerOffsetInterval=200",
		"messageDelayLevel=" + delayLevels, "transactionTimeOut=500", "transactionCheckInterval=1000", "transactionCheckMax=1000",
	}, settings...)...)
	s.start("mqnamesrv -c namesrv.conf")
	s.java, s.golang = s.startJavaClient(clients), s.startGoClient()
	await(t, func() error {
		conn, err := net.Dial("tcp", s.nameServer())
		if err == nil {
			err = conn.Close()
		}
		return err
	})
	s.startBroker("mqbroker -c broker.conf")
	return s
}

func (s *site) shell(command string) *exec.Cmd {
	cmd := exec.Command("sh", "-c", "exec "+command)
	cmd.Dir, cmd.Env = s.dir, []string{
		"PATH=" + strings.Join([]string{s.path("bin"), isolate.WorkDir, os.Getenv("PATH")}, ":"), "ROCKETMQ_HOME=" + s.dir, "TMPDIR=" + s.dir,
		"NAMESRV=" + s.nameServer(), "BROKER=" + local(s.port+brokerPort), "STORE=" + s.path("store"), "VARVE_ADMIN=" + local(s.admin),
		"VARVE=" + local(s.port+varvePorts+1),
	}
	return cmd
}

func (s *site) try(command string) (string, error) {
	printed, err := s.shell(command).CombinedOutput()
	if err != nil {
		return string(printed), fmt.Errorf("%s: %w: %s", command, err, printed)
	}
	return string(printed), nil
}

// run wants a command to succeed, and to print each of some texts.
func (s *site) run(command string, texts ...string) string {
	s.Helper()
	printed, err := s.try(command)
	must(s.T, err)
	s.Logf("$ %s\n%s", command, printed)
	for _, text := range texts {
		if !strings.Contains(printed, text) {
			s.Fatalf("it does not print %q", text)
		}
	}
	return printed
}

// runTool repeats a command of mqadmin until it prints a text. That has short time-outs, and exits with 0 after an error.
func (s *site) runTool(command, text string) {
	s.Helper()
	await(s.T, func() error { return s.prints(command, text) })
}

func (s *site) prints(command, text string) error {
	printed, err := s.try(command)
	if err == nil && !strings.Contains(printed, text) {
		err = fmt.Errorf("%s does not print %q: %s", command, text, printed)
	}
	return err
}

func (s *site) refused(command, naming string) {
	s.Helper()
	if printed, err := s.try(command); err == nil || !strings.Contains(printed, naming) {
		s.Fatalf("%s: want a refusal that names %q, got %v: %s", command, naming, err, printed)
	}
}

// start runs a server until it is stopped or the test ends.
func (s *site) start(command string) *exec.Cmd {
	s.Helper()
	s.started++
	log, err := os.Create(s.path(fmt.Sprint(s.started, "-", strings.Fields(command)[0], ".log")))
	must(s.T, err)
	defer log.Close()
	cmd := s.shell(command)
	cmd.Stdout, cmd.Stderr = log, log
	must(s.T, cmd.Start())
	s.Cleanup(func() { stop(cmd, syscall.SIGKILL) })
	return cmd
}

func stop(cmd *exec.Cmd, signal syscall.Signal) {
	_ = cmd.Process.Signal(signal) // Both fail only if the process has ended.
	_ = cmd.Wait()
}

func (s *site) startBroker(command string) {
	s.Helper()
	s.bootBroker(command)
	s.awaitBroker("broker-a")
}

func (s *site) bootBroker(command string) {
	s.Helper()
	s.broker = s.start(command)
	log := s.path(fmt.Sprint(s.started, "-mqbroker.log"))
	await(s.T, func() error {
		printed, err := os.ReadFile(log)
		if err == nil && !strings.Contains(string(printed), "boot success") {
			err = fmt.Errorf("the broker has not started: %s", printed)
		}
		return err
	})
}

// configure writes the page's settings for the nth Varve node, with this site's addresses and directories.
func (s *site) configure(file string, page *section, nth int, more ...string) {
	port, settings := s.port+varvePorts+10*nth, map[string]string{}
	for _, line := range slices.Concat(page.settings, more, []string{
		"namesrvAddr=" + s.nameServer(), "brokerIP1=127.0.0.1", "storePathRootDir=" + s.path(strings.TrimSuffix(file, ".conf")),
		fmt.Sprint("namesrvListenPort=", port), fmt.Sprint("listenPort=", port+1), fmt.Sprint("adminListenPort=", port+2), "grpcServerPort=0",
		"mappedFileSizeCommitLog=8MB", "diskReserveBytes=16MB", "transactionTimeOut=500", "transactionCheckInterval=1000", "transactionCheckMax=1000",
	}) {
		key, _, _ := strings.Cut(line, "=")
		settings[key] = line
	}
	s.write(file, slices.Sorted(maps.Values(settings))...)
}

// fingerprint has the time and the digest of everything under some of the site's directories.
func (s *site) fingerprint(dirs ...string) map[string]string {
	s.Helper()
	all := map[string]string{}
	for _, dir := range dirs {
		must(s.T, filepath.WalkDir(s.path(dir), func(path string, entry fs.DirEntry, err error) error {
			if err != nil {
				return err
			}
			var data []byte
			info, err := entry.Info()
			if err == nil && !entry.IsDir() {
				data, err = os.ReadFile(path)
			}
			if err == nil {
				all[path] = fmt.Sprint(info.ModTime(), sha256.Sum256(data))
			}
			return err
		}))
	}
	return all
}
