//go:build linux

package migration

import (
	"fmt"
	"testing"
)

func TestUsersAndRulesAreCopiedFromRelease5(t *testing.T) {
	t.Parallel()
	s := install(t, 25200, "../interop/java/servers")
	const provider = "Provider=org.apache.rocketmq.auth."
	locked := []string{"authenticationEnabled=true", "authorizationEnabled=true", `initAuthenticationUser={"username":"root","password":"root-secret"}`}
	s.write("conf/tools.yml", "accessKey: root", "secretKey: root-secret")
	s.write("root.txt", "root-secret")
	s.write("shop.txt", "shop-secret")
	s.write("broker.conf", append(locked, // with no name server, as after an import
		"brokerName=broker-a", "brokerIP1=127.0.0.1", "brokerIP2=127.0.0.1", fmt.Sprint("listenPort=", s.port+brokerPort),
		fmt.Sprint("haListenPort=", s.port+brokerPort+1), "storePathRootDir="+s.path("store"), "mappedFileSizeCommitLog=131072", "timerWheelEnable=false",
		"authenticationMetadata"+provider+"authentication.provider.LocalAuthenticationMetadataProvider",
		"authorizationMetadata"+provider+"authorization.provider.LocalAuthorizationMetadataProvider")...)
	page := follow(t, copyingUsers)
	s.configure("varve.conf", page, 0, locked...)
	s.start("varve serve -c varve.conf")
	s.bootBroker("mqbroker -c broker.conf")
	s.runTool(`mqadmin createUser -n "$NAMESRV" -b "$BROKER" -u shop -p shop-secret`, "success")
	s.runTool(`mqadmin createAcl -n "$NAMESRV" -b "$BROKER" -s User:shop -r 'Topic:orders*,Group:billing' -a Pub,Sub -i 127.0.0.0/8 -d Allow`, "success")

	s.runTool(page.next("mqadmin copyUser"), "copy user of shop")
	s.runTool(page.next("mqadmin copyAcl"), "copy acl of User:shop")

	const asRoot, asShop = " --user root --password-file root.txt", " --user shop --password-file shop.txt"
	s.run("varve acl list"+asRoot, "Topic:orders*", "Group:billing", "127.0.0.0/8")
	s.run("varve send orders-eu copied" + asShop)
	s.refused("varve send invoices denied"+asShop, `needs Pub on "Topic:invoices"`)
}
