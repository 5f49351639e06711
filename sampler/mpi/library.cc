#include "sampler/mpi/library.h"

#include "sampler/symbols.h"

namespace stallprof::sampler::mpi {
namespace {

// The loader holds its list of modules still while it lists them.
template <typename Search>
void WithModulesHeld(Search search) {
  dl_iterate_phdr(
      [](dl_phdr_info* /*module*/, std::size_t /*bytes*/, void* held) {
        (*static_cast<Search*>(held))();
        return 1;
      },
      &search);
}

}  // namespace

[[gnu::noinline]] void* LazySymbol::Find(bool is_variable) {
  void* address = nullptr;
  WithModulesHeld([&] {
    if (is_variable) address = FindInModule(*_r_debug.r_map, name_).address;
    if (address == nullptr) address = FindNext(name_).address;
  });
  address_.store(address, std::memory_order_relaxed);
  return address;
}

bool HasExpectedAbi() {
  bool is_expected = false;
  WithModulesHeld([&] {
    const link_map* library = FindNext("PMPI_Type_size_x").module;
    is_expected = library != nullptr && FindInModule(*library, kSymbolOfAbi).address != nullptr;
  });
  return is_expected;
}

}  // namespace stallprof::sampler::mpi
