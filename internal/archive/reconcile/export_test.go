package reconcile

// Cramp makes a small table take many windows, batches and commits.
func (r *Reconciler) Cramp(spans int, sightings int64, planBytes int) {
	r.limits.spans, r.limits.sightings, r.limits.planBytes = spans, sightings, planBytes
}

// AddFilesUpTo sets the new files at which a repair leaves the rest to the next.
func (r *Reconciler) AddFilesUpTo(files int) { r.limits.planFiles = files }

// RereadEvery sets the scheduled runs that it takes to read every file again.
func (r *Reconciler) RereadEvery(runs uint64) { r.limits.rereadRuns = runs }

// BadFilesUpTo sets the bad files beyond which there is no verdict, and returns how many they were.
func (r *Reconciler) BadFilesUpTo(files int) (before int) {
	before, r.limits.badFiles = r.limits.badFiles, files
	return before
}
