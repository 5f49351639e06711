// One call of an MPI function by the program, as the function's handler sees it.
//
// Every argument of these functions travels as one machine word, in a register or on the stack. So
// wrappers take words, and can pass them on unchanged to an MPI of another ABI.
#pragma once

#include <cstdint>
#include <tuple>
#include <type_traits>
#include <utility>

#include "sampler/calls.h"
#include "sampler/mpi/library.h"

namespace stallprof::sampler::mpi {

using Word = long;

class Invocation;

// Those that start or prepare an operation have its arguments, and a request as their last.
enum class Form : std::uint8_t { kBlocking, kStarting, kPersistent };

struct Function {
  recording::Operation operation;
  void (*handler)(Invocation&);
  Form form;
  std::uint8_t arity;
  bool has_large_counts;  // As in MPI_Send_c.
};

constexpr int PaddedArity(int arity) { return arity <= 6 ? 6 : arity <= 9 ? 9 : 13; }

[[gnu::always_inline]] inline int CallWithWords(void* target, int arity, const Word* w) {
  const auto call = [target](auto... words) {
    return reinterpret_cast<int (*)(decltype(words)...)>(target)(words...);
  };
  if (arity <= 6) return call(w[0], w[1], w[2], w[3], w[4], w[5]);
  if (arity <= 9) return call(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8]);
  return call(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10], w[11], w[12]);
}

// The types of arguments that are `int` and `int[]`, or MPI_Count and MPI_Count[].
using Count = std::int64_t;
class Counts {
 public:
  Counts(Word address, bool are_large) : address_(address), are_large_(are_large) {}
  Count operator[](int i) const {
    return are_large_ ? reinterpret_cast<const MPI_Count*>(address_)[i]
                      : reinterpret_cast<const int*>(address_)[i];
  }
  Count Sum(int count) const {
    Count sum = 0;
    for (int i = 0; i < count; ++i) sum += (*this)[i];
    return sum;
  }

 private:
  Word address_;
  bool are_large_;
};

extern const CallTable* sampler;  // Null until MPI_Init, and for good if calls are not counted.

class Invocation {
 public:
  Invocation(const Function& function, void* target, Word* words)
      : function_(function), target_(target), words_(words) {}

  Form form() const { return function_.form; }
  CallState& state() { return state_; }
  bool is_traced() const { return state_.is_traced; }
  int result() const { return result_; }

  // A negative index counts from the end.
  template <typename Type>
  Type At(int index) const {
    const Word word = words_[index < 0 ? function_.arity + index : index];
    if constexpr (std::is_same_v<Type, Counts>) {
      return {word, function_.has_large_counts};
    } else if constexpr (std::is_same_v<Type, Count>) {
      return function_.has_large_counts ? word : static_cast<int>(word);
    } else if constexpr (std::is_pointer_v<Type>) {
      return reinterpret_cast<Type>(word);
    } else {
      return static_cast<Type>(word);
    }
  }

  template <typename... Types>
  std::tuple<Types...> From(int index) const {
    return [&]<int... kOffsets>(std::integer_sequence<int, kOffsets...>) {
      return std::tuple<Types...>{At<Types>(index + kOffsets)...};
    }
    (std::make_integer_sequence<int, sizeof...(Types)>());
  }

  // The statuses, which are the last argument: the program's, or `spare` if it wants none.
  MPI_Status* KeepStatus(MPI_Status* spare) {
    if (At<MPI_Status*>(-1) == MPI_STATUS_IGNORE) {
      words_[function_.arity - 1] = reinterpret_cast<Word>(spare);
    }
    return At<MPI_Status*>(-1);
  }

  // Makes the call. Only after it has succeeded are its arguments known to be valid.
  [[gnu::always_inline]] bool Forward() {
    result_ = CallWithWords(target_, function_.arity, words_);
    return result_ == MPI_SUCCESS;
  }

  // The last is counted as the call ends.
  void Add(const recording::Transfer& transfer) {
    if (std::exchange(has_transfer_, true)) sampler->count(state_, transfer_);
    transfer_ = {transfer.object, transfer.group, transfer.direction, transfer.bytes,
                 transfer.count};
  }
  void AddTo(std::uint32_t site_id, const recording::Transfer& transfer) {
    sampler->count_of(state_, site_id, transfer);
  }
  void Link(recording::LinkKind kind, const recording::Link& link) {
    if (!is_traced()) return;
    sampler->link(state_,
                  {kind, link.shape, 0, link.peer, link.tag, link.order, link.context, link.bytes});
  }
  void FindNothing() { found_nothing_ = true; }

  void End() {
    if (has_transfer_) return sampler->end_with(state_, transfer_);
    (found_nothing_ ? sampler->end_poll : sampler->end)(state_);
  }

 private:
  const Function& function_;
  void* target_;
  Word* words_;
  CallState state_;
  recording::Transfer transfer_;
  int result_ = MPI_SUCCESS;
  bool has_transfer_ = false;
  bool found_nothing_ = false;
};

}  // namespace stallprof::sampler::mpi
