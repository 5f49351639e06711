// Looks up functions in the libraries that were loaded at start-up.
//
// This stands in for dlsym, which may call malloc before malloc has been found, changes what the
// program's dlerror returns, and lives in a different library before glibc 2.34. To be called only
// while no other thread can be loading a library.
#pragma once

#include <link.h>

#include <string_view>

namespace stallprof::sampler {

struct Symbol {
  void* address = nullptr;
  const link_map* module = nullptr;
};

template <typename Function>
void Bind(Function*& function, Symbol symbol) {
  function = reinterpret_cast<Function*>(symbol.address);
}

const link_map* OwnModule();

// The definition that the program would have used without this library.
Symbol FindNext(std::string_view name);

// These two look no further than `last`. If that cannot be unloaded, they are safe at any time.
Symbol FindNextUpTo(const link_map* last, std::string_view name);
// A version that is not the default one.
Symbol FindOldVersion(const link_map* last, std::string_view name);

bool IsLibc(const link_map& module);
// Whether it imports dlsym or dlvsym, as one that wraps another library's functions must.
bool LooksUpSymbols(const link_map& module);
bool DefinesVersion(const link_map& module, std::string_view version);

// The C library's own definition, past any other interposer.
Symbol FindInLibc(std::string_view name);

Symbol FindInModule(const link_map& module, std::string_view name);

Symbol FindInVdso(std::string_view name);

// Stops exporting the functions whose names begin with `prefix`, for bindings not yet made.
void WithdrawExports(std::string_view prefix);

}  // namespace stallprof::sampler
