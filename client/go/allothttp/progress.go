package allothttp

import allot "example.com/allot/client/go"

// progress is the most that a handler has reported. Closing the hold would commit it too, but only when the
// daemon gets to it, and until then the caller's next request could find its concurrency taken.
type progress struct {
	reported   bool
	quantities allot.Quantities // nil unless the call is priced
	amounts    []uint64         // nil for the whole of a priced call's other quotas
}

// add takes a report that the hold has accepted, so its amounts are either none or all.
func (p *progress) add(quantities allot.Quantities, amounts []uint64) {
	if !p.reported || len(amounts) == 0 {
		p.reported, p.amounts = true, append([]uint64(nil), amounts...)
	}
	for index, most := range p.amounts {
		if amounts[index] > most {
			p.amounts[index] = amounts[index]
		}
	}
	if quantities != nil && p.quantities == nil {
		p.quantities = allot.Quantities{}
	}
	for meter, amount := range quantities {
		if amount >= p.quantities[meter] {
			p.quantities[meter] = amount
		}
	}
}

func (p *progress) commit(hold *allot.Hold) error {
	if p.quantities != nil {
		return hold.CommitUsage(p.quantities, p.amounts...)
	}
	return hold.Commit(p.amounts...)
}
