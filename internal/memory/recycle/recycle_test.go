package recycle

import "testing"

func TestEverySizeHasAClassThatWastesLittle(t *testing.T) {
	capacities := map[int]int{}
	for size := 1; size <= largest; size += 1 + size/97 {
		index, capacity := class(size)
		if capacity < size || capacity > max(smallest, size+size/4) {
			t.Fatalf("size %d gets capacity %d", size, capacity)
		}
		if again, _ := class(capacity); again != index {
			t.Fatalf("capacity %d is taken from class %d and returned to %d", capacity, index, again)
		}
		if other, ok := capacities[index]; ok && other != capacity {
			t.Fatalf("class %d mixes capacities %d and %d", index, other, capacity)
		}
		capacities[index] = capacity
	}
}

func TestReallocateKeepsContent(t *testing.T) {
	var mem Allocator
	b := mem.Allocate(3)
	copy(b, "abc")
	if b = mem.Reallocate(5000, b); len(b) != 5000 || string(b[:3]) != "abc" {
		t.Fatalf("got %d bytes that begin %q", len(b), b[:3])
	}
}
