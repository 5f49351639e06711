// The program's MPI library. The add-on does not link to it, since the program may load it late,
// privately or never: functions and predefined handles are looked up at their first use.
#pragma once

#include <mpi.h>

#include <atomic>
#include <cstdint>

namespace stallprof::sampler::mpi {

class LazySymbol {
 public:
  constexpr explicit LazySymbol(const char* name) : name_(name) {}

  // The definition that follows the add-on's own, or null.
  void* Next() {
    void* address = address_.load(std::memory_order_relaxed);
    return address != nullptr ? address : Find(/*is_variable=*/false);
  }
  // A program that is not position-independent holds its own copy of a variable.
  void* Variable() {
    void* address = address_.load(std::memory_order_relaxed);
    return address != nullptr ? address : Find(/*is_variable=*/true);
  }

 private:
  void* Find(bool is_variable);

  const char* name_;
  std::atomic<void*> address_ = nullptr;
};

#define STALLPROF_LAZY(name)                                           \
  ([]() -> ::stallprof::sampler::mpi::LazySymbol& {                    \
    static constinit ::stallprof::sampler::mpi::LazySymbol lazy(name); \
    return lazy;                                                       \
  }())

// As in REAL(Comm_size)(comm, &size). Only for calls that are local and cannot fail.
#define REAL(name) reinterpret_cast<decltype(&PMPI_##name)>(STALLPROF_LAZY("PMPI_" #name).Next())

#if defined(OPEN_MPI)

#undef OMPI_PREDEFINED_GLOBAL
#define OMPI_PREDEFINED_GLOBAL(type, global) static_cast<type>(STALLPROF_LAZY(#global).Variable())

constexpr const char* kSymbolOfAbi = "ompi_mpi_comm_world";
constexpr bool kIsendrecvHasStatus = true;
inline std::uint64_t BytesOf(const MPI_Status& status) { return status._ucount; }
inline bool IsCancelled(const MPI_Status& status) { return status._cancelled != 0; }

#else

constexpr const char* kSymbolOfAbi = "MPIR_Dup_fn";
constexpr bool kIsendrecvHasStatus = false;  // MPICH 4.0 leaves that of an earlier request.
inline std::uint64_t BytesOf(const MPI_Status& status) {
  return std::uint64_t{static_cast<std::uint32_t>(status.count_hi_and_cancelled) >> 1} << 32 |
         static_cast<std::uint32_t>(status.count_lo);
}
inline bool IsCancelled(const MPI_Status& status) {
  return (status.count_hi_and_cancelled & 1) != 0;
}

#endif

// Whether the library's handles and constants are those that this add-on was compiled with.
bool HasExpectedAbi();

// A type may be anything where its count is 0.
inline std::uint64_t BytesOf(std::int64_t count, MPI_Datatype type) {
  MPI_Count size = 0;
  if (count > 0) REAL(Type_size_x)(type, &size);
  return size > 0 ? count * size : 0;
}

}  // namespace stallprof::sampler::mpi
