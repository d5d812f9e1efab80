package broker

// Add counts leases that stand for those of other holders.
func (h *Holdings) Add(leases int64) { h.count.Add(leases) }
