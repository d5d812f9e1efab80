package interop

import (
	"regexp"
	"strings"
)

// refusedCommands has what each command prints, which is the broker's reason unless the tool drops that.
var refusedCommands = []struct{ line, prints string }{
	{"updateKvConfig -s space -k k -v v", "it has no key-value store"},
	{"deleteKvConfig -s space -k k", "it has no key-value store"},
	{"updateOrderConf -t ordered -m put -v broker-a:1", "an order of queues other than the route's is not supported"},
	{"wipeWritePerm -b broker-a", "use varve cluster drain"},
	{"addWritePerm -b broker-a", "use varve cluster drain"},
	{"getNamesrvConfig", "use getBrokerConfig"},
	{"updateNamesrvConfig -k k -v v", "use getBrokerConfig"},

	{"cleanExpiredCQ -c CLUSTER", "cleaning up on demand"},
	{"cleanUnusedTopic -c CLUSTER", "cleaning up on demand"},
	{"deleteExpiredCommitLog -c CLUSTER", "cleaning up on demand"},
	{"updateSubGroup -c CLUSTER -g billing -i 1", "cannot choose a slave"},
	{"updateSubGroup -b BROKER -g billing -w 2", "cannot choose a slave"},
	{"queryCq -t orders -q 0 -i 0", "raw index"},
	{"updateStaticTopic -c CLUSTER -t static -qn 2", "static topics"},
	{"remappingStaticTopic -c CLUSTER -t orders", "topic orders has queue mappings|Mapping"},

	{"copyUser -f BROKER -t BROKER", "a password that is not shown"},
	{"updateAclConfig -c CLUSTER -a someone -s a-secret-key", "plain_acl.yml"},
	{"deleteAclConfig -c CLUSTER -a someone", "plain_acl.yml"},
	{"clusterAclConfigVersion -c CLUSTER", "plain_acl.yml"},
	{"updateGlobalWhiteAddr -c CLUSTER -g 127.0.0.1", "plain_acl.yml"},

	{"addBroker -c BROKER -b DIR/broker.conf", "in a container"},
	{"removeBroker -c BROKER -b DefaultCluster:broker-a:0", "in a container"},
	{"resetMasterFlushOffset -b BROKER -o 0", "varve cluster"},
	{"haStatus -c CLUSTER", "varve cluster"},
	{"getBrokerEpoch -b broker-a", "varve cluster"},
	{"getSyncStateSet -a NAMES -b broker-a", "varve cluster"},
	{"getControllerMetaData -a NAMES", "varve cluster"},
	{"getControllerConfig -a NAMES", "varve cluster"},
	{"updateControllerConfig -a NAMES -k k -v v", "varve cluster"},
	{"electMaster -a NAMES -b 1 -bn broker-a -c CLUSTER", "varve cluster"},
	{"cleanBrokerMetadata -a NAMES -bn broker-a -c CLUSTER", "varve cluster"},

	{"getColdDataFlowCtrInfo -c CLUSTER", "cold data"},
	{"updateColdDataFlowCtrGroupConfig -c CLUSTER -g billing -v 1", "cold data"},
	{"removeColdDataFlowCtrGroupConfig -c CLUSTER -g billing", "cold data"},
	{"setCommitLogReadAheadMode -c CLUSTER -m 1", "cold data"},

	{"exportPopRecord -b BROKER", "RocksDB"},
	{"rocksDBConfigToJson -c CLUSTER -t topics", "RocksDB, which"},
	{"checkRocksdbCqWriteProgress -c CLUSTER", "RocksDB, which"},
	{"switchTimerEngine -c CLUSTER -e R", "RocksDB, which"},

	{"getBrokerLiteInfo -c CLUSTER", `(?m)(\] | +)error\.? *$`},
	{"getParentTopicInfo -p orders", `(?m)(\] | +)error\.? *$`},
	{"getLiteTopicInfo -p orders -l l", `(?m)(\] | +)error\.? *$`},
	{"getLiteClientInfo -p orders -g billing -c c", `(?m)(\] | +)error\.? *$`},
	{"getLiteGroupInfo -p orders -g billing", `(?m)(\] | +)error\.? *$`},
	{"triggerLiteDispatch -p orders -g billing", `(?m)(\] | +)error\.? *$`},
}

var claimsSuccess = regexp.MustCompile(`(?i)success|\bOK\b`)

func (x *tour) refusals() {
	for _, c := range refusedCommands {
		if command := strings.Fields(c.line)[0]; x.knows(command) || command == "updateOrderConf" || command == "updateSubGroup" {
			if output := x.try(c.line, ""); !regexp.MustCompile(c.prints).MatchString(output) || claimsSuccess.MatchString(output) {
				x.Errorf("mqadmin %s printed no refusal like %q:\n%.1200s", c.line, c.prints, output)
			}
		}
	}
}
