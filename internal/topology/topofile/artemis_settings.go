package topofile

import (
	"slices"
	"strconv"
	"strings"

	"pontoon/internal/topology"
)

// settingKeys maps the parts of an address-setting to the keys of a policy.
var settingKeys = []struct {
	element, key string
	convert      func(string) string
}{
	{"default-address-routing-type", "default-routing-type", nil},
	{"auto-create-addresses", "auto-create-addresses", nil},
	{"auto-create-queues", "auto-create-queues", nil},
	{"send-to-dla-on-no-route", "dead-letter-unroutable", nil},
	{"max-delivery-attempts", "max-delivery-attempts", zeroIsUnlimited},
	{"redelivery-delay", "redelivery-delay", milliseconds},
	{"redelivery-delay-multiplier", "redelivery-delay-multiplier", nil},
	{"max-redelivery-delay", "max-redelivery-delay", milliseconds},
	{"dead-letter-address", "dead-letter-address", nil},
	{"expiry-address", "expiry-address", nil},
	{"expiry-delay", "expiry-delay", milliseconds},
	{"default-max-consumers", "max-consumers", nil},
	{"default-exclusive-queue", "exclusive", nil},
	{"default-last-value-key", "last-value-key", nil},
	{"default-non-destructive", "non-destructive", nil},
	{"default-purge-on-no-consumers", "purge-on-no-consumers", nil},
	{"default-group-buckets", "group-buckets", nil},
	{"default-group-rebalance", "group-rebalance", nil},
	{"auto-delete-queues", "auto-delete-queues", nil},
	{"auto-delete-created-queues", "auto-delete", nil},
	{"auto-delete-queues-delay", "auto-delete-delay", milliseconds},
	{"auto-delete-queues-message-count", "auto-delete-message-count", nil},
	{"id-cache-size", "id-cache-size", nil},
}

// milliseconds gives a bare number its unit. To Artemis, -1 means none.
func milliseconds(text string) string {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil && n >= -1 {
		return topology.Milliseconds(n).String()
	}
	return text
}

func zeroIsUnlimited(text string) string {
	if text == "0" {
		return "unlimited"
	}
	return text
}

// addressSetting is a policy in the making.
type addressSetting struct {
	*element
	policy topology.Policy
	// limits holds the parts of limitKeys that it has.
	limits map[string]*element
}

// limitKeys only mean something together, and each may be inherited.
var limitKeys = []string{"address-full-policy", "max-size-bytes", "page-full-policy", "page-limit-bytes"}

func (a *artemisReader) readSettings() {
	var all []*addressSetting
	for _, e := range a.settings {
		if match, ok := a.readMatch(e); ok {
			all = append(all, a.readSetting(e, match))
		}
	}
	if len(all) > topology.MaxRules {
		a.fail(all[0].Position, "there may be at most %d address settings; use patterns", topology.MaxRules)
		return
	}
	for _, s := range all {
		if len(s.limits) > 0 {
			a.readLimit(s, inheritLimits(all, s.policy.Match))
		}
		a.doc.Policies = append(a.doc.Policies, s.policy)
		a.carried(s.element, s.policy.Ref(), strings.Join(topology.SetKeys(s.policy, "match"), ", "))
	}
}

func (a *artemisReader) readMatch(e *element) (string, bool) {
	match := a.pattern(a.require(e, "match"))
	if strings.HasPrefix(match, "activemq.management") {
		a.dismiss(e, NotNeeded, "address-setting "+match, "management requests are not queued")
		return "", false
	}
	if stem, ok := strings.CutSuffix(match, topology.AnyWords); ok && stem != "" && !strings.HasSuffix(stem, ".") {
		a.warn(e.Position, "a wildcard is a whole word, so %s is read as %s.#", match, stem)
		match = stem + ".#"
	}
	for word := range strings.SplitSeq(match, ".") {
		if len(word) > 1 && strings.ContainsAny(word, topology.AnyWords+topology.OneWord) {
			a.warn(e.Position, "a wildcard is a whole word, so %q matches only itself", word)
		}
	}
	return match, true
}

func (a *artemisReader) readSetting(e *element, match string) *addressSetting {
	s := &addressSetting{e, topology.Policy{Match: match}, make(map[string]*element)}
	for _, k := range settingKeys {
		if part := a.take(e, k.element); part != nil {
			text := a.value(part)
			if k.convert != nil {
				text = k.convert(text)
			}
			a.set(part, &s.policy, k.key, text)
		}
	}
	a.readLastValue(e, "default-last-value-queue", &s.policy.QueueOptions)
	a.readLastValue(e, "last-value-queue", &s.policy.QueueOptions)
	for _, name := range limitKeys {
		if part := a.take(e, name); part != nil {
			s.limits[name] = part
		}
	}
	for _, name := range []string{"max-size-messages", "page-limit-messages", "max-size-bytes-reject-threshold"} {
		if part := e.find(name); part != nil && part.text == "-1" {
			a.dismiss(part, NotNeeded, name, "it sets no limit")
		}
	}
	return s
}

// inheritLimits returns the limit keys in force for the addresses that match.
func inheritLimits(all []*addressSetting, match string) map[string]*element {
	covering := slices.DeleteFunc(slices.Clone(all), func(s *addressSetting) bool {
		narrower := strings.Contains(match, topology.AnyWords) && !strings.Contains(s.policy.Match, topology.AnyWords)
		return narrower || !topology.Match(s.policy.Match, match)
	})
	slices.SortFunc(covering, func(x, y *addressSetting) int { return topology.CompareSpecificity(x.policy.Match, y.policy.Match) })
	limits := make(map[string]*element)
	for _, s := range covering {
		for name, part := range s.limits {
			limits[name] = part
		}
	}
	return limits
}

// readLimit sets max-size and when-full. Under PAGE, Artemis's default,
// max-size-bytes only says when to start using the disk; taking it for a limit
// would block senders that Artemis serves.
func (a *artemisReader) readLimit(s *addressSetting, limits map[string]*element) {
	whenFull, size := limits["address-full-policy"], limits["max-size-bytes"]
	if whenFull == nil || strings.EqualFold(a.value(whenFull), "PAGE") {
		whenFull, size = limits["page-full-policy"], limits["page-limit-bytes"]
		if own := s.limits["max-size-bytes"]; own != nil {
			a.note(own, NotNeeded, own.name, "under PAGE it limits only memory, and backlogs always live on disk")
		}
	}
	s.policy.MaxSize = new(topology.Size(topology.Unlimited))
	if whenFull != nil {
		a.set(whenFull, &s.policy, "when-full", a.value(whenFull))
		if size != nil {
			a.set(size, &s.policy, "max-size", a.value(size))
		}
	}
}
