package quickzstd

// rank appends count<<8|symbol for each symbol that is used, or for all, the rarest first. There are two at least.
func rank(ranked []uint32, literals []byte, all bool) []uint32 {
	var counts [4][byteValues]uint32 // so that a run of one symbol does not wait for one counter
	rest := literals
	for ; len(rest) >= 4; rest = rest[4:] {
		counts[0][rest[0]]++
		counts[1][rest[1]]++
		counts[2][rest[2]]++
		counts[3][rest[3]]++
	}
	for _, symbol := range rest {
		counts[0][symbol]++
	}
	least := max(1, uint32(len(literals))>>codeBitsMax) // the widest code takes that much room, however rare its symbol
	for symbol := range uint32(byteValues) {
		if count := counts[0][symbol] + counts[1][symbol] + counts[2][symbol] + counts[3][symbol]; count > 0 || all {
			ranked = append(ranked, max(least, count)<<8|symbol)
		}
	}
	if len(ranked) == 1 {
		ranked = append(ranked, least<<8|uint32(literals[0]^1))
	}
	sortByCount(ranked)
	return ranked
}

// sortByCount goes digit by digit, since comparisons would be mispredicted half the time.
func sortByCount(ranked []uint32) {
	const digitBits, digits = 6, 1 << 6
	var before [byteValues]uint32
	for shift := 8; shift <= 8+blockLog; shift += digitBits {
		var places [digits + 1]uint16
		for _, r := range before[:copy(before[:], ranked)] {
			places[r>>shift%digits+1]++
		}
		for digit, place := 0, uint16(0); digit < digits; digit++ {
			place += places[digit]
			places[digit] = place
		}
		for _, r := range before[:len(ranked)] {
			ranked[places[r>>shift%digits]] = r
			places[r>>shift%digits]++
		}
	}
}
