package link

// window decides a sender's credit from the sizes of its messages.
type window struct {
	typical int // bytes; follows a larger message at once, and smaller ones slowly
}

func (w *window) observe(size int) {
	w.typical = max(size, w.typical-w.typical/16, 1)
}

func (w *window) size() int {
	if w.typical == 0 {
		return firstWindow
	}
	return min(max(windowBytes/w.typical, minWindow), maxWindow)
}

// grant returns the credit to give a sender that has some left and some messages
// unconfirmed. It never lowers credit, and raises it only by enough to be worth a frame.
func (w *window) grant(credit, unconfirmed int) (int, bool) {
	size := w.size()
	want := size - unconfirmed
	return want, want-credit >= max(size/4, 1)
}
