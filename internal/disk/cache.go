package disk

// cacheAdviser is a file that has a page cache behind it.
type cacheAdviser interface {
	noReadAhead()
	readDirect(p []byte, off int64) bool
	evict(off, length int64)
	writeBack(off, length int64) error
}

// ReadOnce fills p from off as ReadAt does, and leaves none of it in the page cache,
// where it would take the place of data that is read often. Nothing else may use f meanwhile.
func ReadOnce(f File, p []byte, off int64) (int, error) {
	if cached, ok := f.(cacheAdviser); ok && len(p) > 0 {
		if cached.readDirect(p, off) {
			return len(p), nil
		}
		cached.noReadAhead()
		defer cached.evict(off, int64(len(p)))
	}
	return f.ReadAt(p, off)
}

// gentleBytes take a disk about as long as a sync of the log does.
const gentleBytes = 512 << 10

// WriteGently is WriteAt for a large file that is written beside the log. The disk gets it a little at a time, so
// that a sync of the log never queues behind all of it. It is not kept in the page cache, and still needs a Sync.
func WriteGently(f File, p []byte, off int64) error {
	cached, ok := f.(cacheAdviser)
	for ; ok && len(p) >= gentleBytes; p, off = p[gentleBytes:], off+gentleBytes {
		if _, err := f.WriteAt(p[:gentleBytes], off); err != nil {
			return err
		} else if err := cached.writeBack(off, gentleBytes); err != nil {
			return err
		}
		cached.evict(off, gentleBytes) // so that the next piece gets the same pages, which is cheaper than fresh ones
	}
	_, err := f.WriteAt(p, off)
	return err
}

// Evict drops a synced range of a file from the page cache. It is only a hint.
func Evict(f File, off, length int64) {
	if cached, ok := f.(cacheAdviser); ok && length > 0 {
		cached.evict(off, length)
	}
}

// IsOS reports whether fsys is the operating system's, whose calls can hang on a network mount.
func IsOS(fsys FS) bool {
	_, ok := fsys.(osFS)
	return ok
}
