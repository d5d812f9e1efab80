package delta

// action is a line of a commit or a row of a checkpoint. One of its fields is set.
type action struct {
	Info     *commitInfo `json:"commitInfo,omitempty" parquet:"-"`
	Protocol *protocol   `json:"protocol,omitempty" parquet:"protocol"`
	Metadata *metadata   `json:"metaData,omitempty" parquet:"metaData"`
	Add      *add        `json:"add,omitempty" parquet:"add"`
	Remove   *remove     `json:"remove,omitempty" parquet:"remove"`
	Txn      *txn        `json:"txn,omitempty" parquet:"txn"`
	Domain   *domain     `json:"domainMetadata,omitempty" parquet:"domainMetadata"`
}

const engineName = "Varve"

// commitInfo is free-form, so other engines may give its fields any type.
type commitInfo struct {
	Timestamp  any `json:"timestamp"`
	Operation  any `json:"operation"`
	Parameters any `json:"operationParameters"`
	Engine     any `json:"engineInfo"`
	ID         any `json:"txnId"`
}

type protocol struct {
	Reader         int32    `json:"minReaderVersion" parquet:"minReaderVersion"`
	Writer         int32    `json:"minWriterVersion" parquet:"minWriterVersion"`
	ReaderFeatures []string `json:"readerFeatures,omitzero" parquet:"readerFeatures,list,optional"`
	WriterFeatures []string `json:"writerFeatures,omitzero" parquet:"writerFeatures,list,optional"`
}

type metadata struct {
	ID               string            `json:"id" parquet:"id"`
	Name             *string           `json:"name,omitempty" parquet:"name"`
	Description      *string           `json:"description,omitempty" parquet:"description"`
	Format           format            `json:"format" parquet:"format"`
	Schema           string            `json:"schemaString" parquet:"schemaString"`
	PartitionColumns []string          `json:"partitionColumns" parquet:"partitionColumns,list"`
	Properties       map[string]string `json:"configuration" parquet:"configuration"`
	Created          *int64            `json:"createdTime,omitempty" parquet:"createdTime"`
}

type format struct {
	Provider string            `json:"provider" parquet:"provider"`
	Options  map[string]string `json:"options" parquet:"options"`
}

type add struct {
	Path       string             `json:"path" parquet:"path"`
	Partition  map[string]*string `json:"partitionValues" parquet:"partitionValues"`
	Size       int64              `json:"size" parquet:"size"`
	Modified   int64              `json:"modificationTime" parquet:"modificationTime"`
	DataChange bool               `json:"dataChange" parquet:"dataChange"`
	Stats      string             `json:"stats,omitempty" parquet:"stats,optional"`
	Tags       map[string]*string `json:"tags,omitempty" parquet:"tags,optional"`
	Vector     *deletionVector    `json:"deletionVector,omitempty" parquet:"deletionVector"`
}

type remove struct {
	Path       string             `json:"path" parquet:"path"`
	Deleted    int64              `json:"deletionTimestamp" parquet:"deletionTimestamp,optional"`
	DataChange bool               `json:"dataChange" parquet:"dataChange"`
	Extended   bool               `json:"extendedFileMetadata,omitempty" parquet:"extendedFileMetadata,optional"`
	Partition  map[string]*string `json:"partitionValues,omitempty" parquet:"partitionValues,optional"`
	Size       *int64             `json:"size,omitempty" parquet:"size"`
	Vector     *deletionVector    `json:"deletionVector,omitempty" parquet:"deletionVector"`
}

// deletionVector masks rows of a file. Varve only hands it on.
type deletionVector struct {
	Storage     string `json:"storageType" parquet:"storageType"`
	Where       string `json:"pathOrInlineDv" parquet:"pathOrInlineDv"`
	Offset      *int32 `json:"offset,omitempty" parquet:"offset"`
	Size        int32  `json:"sizeInBytes" parquet:"sizeInBytes"`
	Cardinality int64  `json:"cardinality" parquet:"cardinality"`
}

// txn is another writer's progress, which checkpoints must keep.
type txn struct {
	App     string `json:"appId" parquet:"appId"`
	Version int64  `json:"version" parquet:"version"`
	Updated *int64 `json:"lastUpdated,omitempty" parquet:"lastUpdated"`
}

// domain is another writer's settings, which checkpoints must keep.
type domain struct {
	Name          string `json:"domain" parquet:"domain"`
	Configuration string `json:"configuration" parquet:"configuration"`
	Removed       bool   `json:"removed" parquet:"removed"`
}

// subject is what an action is about. Of the actions with one subject, only the newest counts.
type subject struct {
	kind, name string
	vector     string
	offset     int32
}

func (a action) subject() (s subject, counts bool) {
	switch {
	case a.Add != nil:
		return fileSubject(a.Add.Path, a.Add.Vector), true
	case a.Remove != nil:
		return fileSubject(a.Remove.Path, a.Remove.Vector), true
	case a.Protocol != nil:
		return subject{kind: "protocol"}, true
	case a.Metadata != nil:
		return subject{kind: "metadata"}, true
	case a.Txn != nil:
		return subject{kind: "txn", name: a.Txn.App}, true
	case a.Domain != nil:
		return subject{kind: "domain", name: a.Domain.Name}, true
	}
	return subject{}, false
}

// isGarbled says that an action lacks its path, or is of an unknown kind where none can be: in a checkpoint, or in a
// commit of Varve's. Readers pass over what they do not know, so nothing else notices a damaged name.
func (a action) isGarbled(mustBeKnown bool) bool {
	return mustBeKnown && a == action{} || a.Add != nil && a.Add.Path == "" || a.Remove != nil && a.Remove.Path == ""
}

func fileSubject(path string, vector *deletionVector) subject {
	s := subject{kind: "file", name: unescape(path)}
	if vector != nil {
		s.vector = vector.Storage + vector.Where
		if vector.Offset != nil {
			s.offset = *vector.Offset
		}
	}
	return s
}
