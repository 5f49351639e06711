// Allocates through containers, operator new and an allocator of its own, and touches every page.
#include <cstdlib>
#include <memory>
#include <string>
#include <vector>

namespace mesh {

constexpr std::size_t kBytes = std::size_t{16} << 20;

template <typename Value>
struct Pool {
  using value_type = Value;
  [[gnu::noinline]] static Value* Grab(std::size_t count) {
    return static_cast<Value*>(std::malloc(count * sizeof(Value)));
  }
  Value* allocate(std::size_t count) { return Grab(count); }
  void deallocate(Value* block, std::size_t /*count*/) { std::free(block); }
  bool operator==(const Pool& /*other*/) const { return true; }
};

struct Grid {
  [[gnu::noinline]] void Resize() { cells.resize(kBytes, 1); }
  [[gnu::noinline]] void Label() { label.assign(kBytes, 'x'); }
  [[gnu::noinline]] void Own() { owned = std::make_unique<char[]>(kBytes); }
  [[gnu::noinline]] void FromPool() { pooled.resize(kBytes, 1); }

  std::vector<char> cells;
  std::string label;
  std::unique_ptr<char[]> owned;
  std::vector<char, Pool<char>> pooled;
};

}  // namespace mesh

mesh::Grid grid;

int main() {
  grid.Resize();
  grid.Label();
  grid.Own();
  grid.FromPool();
  return 0;
}
