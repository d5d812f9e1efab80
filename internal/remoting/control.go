package remoting

import (
	"github.com/varvemq/varve/internal/wire"
)

var controlHandlers = map[int32]func(*session, *args) (answer, error){
	wire.CodeHeartbeat:        (*session).heartbeat,
	wire.CodeUnregister:       (*session).unregister,
	wire.CodeCheckFilter:      (*session).checkFilter,
	wire.CodeGroupMembers:     (*session).groupMembers,
	wire.CodeGroupConnections: (*session).groupConnections,
	wire.CodeLockQueues:       (*session).lockQueues,
	wire.CodeUnlockQueues:     (*session).unlockQueues,

	wire.CodeAssignment: (*session).assignment,
	wire.CodeSetMode:    (*session).setMode,
	wire.CodeAllModes:   (*session).allModes,

	wire.CodeProducerConnections: (*session).producerConnections,
	wire.CodeAllProducers:        (*session).allProducers,
	wire.CodeResumeTransaction:   (*session).resumeTransaction,

	wire.CodeQueryPosition:  (*session).queryPosition,
	wire.CodeResetPositions: (*session).resetPositions,
	wire.CodeGroupStats:     (*session).groupStats,

	wire.CodePutTopic:      (*session).putTopic,
	wire.CodePutTopics:     (*session).putTopics,
	wire.CodeBuiltinTopics: (*session).builtinTopics,
	wire.CodeDeleteTopic:   (*session).deleteTopic,
	wire.CodeTopicConfig:   (*session).topicConfig,
	wire.CodeAllTopics:     (*session).allTopics,
	wire.CodeTopicStats:    (*session).topicStats,
	wire.CodeTopicGroups:   (*session).topicGroups,

	wire.CodePutGroup:    (*session).putGroup,
	wire.CodePutGroups:   (*session).putGroups,
	wire.CodeDeleteGroup: (*session).deleteGroup,
	wire.CodeGroupConfig: (*session).groupConfig,
	wire.CodeAllGroups:   (*session).allGroups,

	wire.CodeRuntime:        (*session).runtime,
	wire.CodeTraffic:        (*session).traffic,
	wire.CodeSettings:       (*session).settings,
	wire.CodeChangeSettings: (*session).changeSettings,

	codeCreateUser:  (*session).createUser,
	codeUpdateUser:  (*session).updateUser,
	codeDeleteUser:  (*session).deleteUser,
	codeGetUser:     (*session).getUser,
	codeListUsers:   (*session).listUsers,
	codeCreateRules: (*session).putRules,
	codeUpdateRules: (*session).putRules,
	codeDeleteRules: (*session).deleteRules,
	codeGetRules:    (*session).getRules,
	codeListRules:   (*session).listRules,
}

// runControl carries out requests even if their connection has closed: a client may send a one-way
// unlock and exit.
func (s *session) runControl(requests []*wire.Frame) {
	var answers wire.Gather
	for i, f := range requests {
		s.conn.AwaitRoom()
		result, err := s.carryOut(controlHandlers[f.Code], f)
		s.gather(&answers, f.Ticket(), result, err)
		requests[i] = nil
		s.conn.Release(f.Size())
		s.conn.Send(&answers)
	}
}
