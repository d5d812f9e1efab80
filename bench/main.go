//go:build linux

// Command bench compares Varve with Apache RocketMQ and prints a Markdown report.
//
//	go run ./bench
//	go run ./bench -only varve -sync-delay 0 -rounds 1
//	go run ./bench -suite rivals
//	go run ./bench -suite guards
//	go run ./bench -suite replicated
//	go run ./bench -suite failover
//	go run ./bench -suite features
//	go run ./bench -suite scale -phases crowd -profile /tmp/profiles
//	go run ./bench -suite growth
//	go run ./bench -suite grpc
//	go run ./bench -suite tier
//	go run ./bench -suite archive
//	go run ./bench -baseline HEAD~1
//
// It builds both brokers, then runs itself again in a network namespace that has
// only loopback, because RocketMQ binds every interface. There each broker in turn
// gets a fresh store, a warm-up and the same client. It needs Linux
// 5.19 or later and, for RocketMQ, Java and Maven.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	if len(os.Args) > 1 && os.Args[1] == "serve" {
		log.Fatal(serveSmallObjects(os.Args[2:]))
	}
	log.SetFlags(log.Ltime)
	opts, err := parseOptions(os.Args[1:], os.Stderr)
	if errors.Is(err, flag.ErrHelp) {
		return
	}
	if err == nil {
		err = run(opts)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(opts options) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if dir := os.Getenv(workspaceVariable); dir != "" {
		return runSuite(ctx, opts, workspace(dir))
	}
	work, err := newWorkspace(opts.dir)
	if err != nil {
		return err
	}
	if err = errors.Join(work.build(ctx, opts), fetchSpark(ctx, opts)); err == nil {
		err = rerunIsolated(ctx, work)
	}
	return errors.Join(err, os.RemoveAll(string(work)))
}

// runSuite is the part that runs inside the namespace.
func runSuite(ctx context.Context, opts options, work workspace) error {
	if err := enableLoopback(); err != nil {
		return err
	}
	switch opts.suite {
	case suiteFailover:
		return runFailover(ctx, opts, work)
	case suiteBaseline:
		return compareBuilds(ctx, opts, work)
	case suiteFeatures:
		return compareFeatures(ctx, opts, work)
	case suiteScale:
		return runScale(ctx, opts, work)
	case suiteGrowth:
		return runGrowth(ctx, opts, work)
	case suiteGuards:
		return compareGuards(ctx, opts, work)
	case suiteRivals:
		return compareRivals(ctx, opts, work)
	case suiteArchive:
		return runArchive(ctx, opts, work)
	case suiteTier:
		return runTier(ctx, opts, work)
	default:
		return compareBrokers(ctx, opts, work)
	}
}
