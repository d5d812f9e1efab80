package heal

import (
	"fmt"
	"strings"
	"testing"
)

func TestASourceServesOnlySoManyFills(t *testing.T) {
	source := aged(t, 1)
	begin := func(node int) error {
		_, err := source.Answer(methodManifest, fmt.Appendf(nil, `{"version":1,"lineage":"7","lease":"%d"}`, node))
		return err
	}
	for node := 1; node <= 32; node++ {
		must(t, begin(node))
	}
	if err := begin(33); err == nil || !strings.Contains(err.Error(), "already filling 32") {
		t.Errorf("one more gets %v", err)
	}
	must(t, begin(1))
}
