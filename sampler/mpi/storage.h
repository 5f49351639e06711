// The add-on's memory, apart from the program's heap, and its tables of MPI's handles.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <new>
#include <span>
#include <utility>

#include "sampler/hash_index.h"
#include "sampler/system.h"

namespace stallprof::sampler::mpi {

// Set at start-up under MPI_THREAD_MULTIPLE. Otherwise the program keeps its calls apart itself.
extern bool calls_overlap;

// Guards all that the add-on's threads share. Never held during a call into MPI.
class Lock {
 public:
  Lock() {
    if (calls_overlap) Acquire();
  }
  ~Lock() {
    if (calls_overlap) Release();
  }
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;

 private:
  static void Acquire();
  static void Release();
};

// Null once the add-on has 256 MB.
void* Allocate(const Lock& held, std::size_t bytes);
void Free(const Lock& held, void* block, std::size_t bytes);

// An array for the length of one call. Empty if there is no memory.
template <typename Item>
class Scratch {
 public:
  explicit Scratch(std::size_t count) : items_(few_.data(), std::min(count, few_.size())) {
    if (count <= few_.size()) return;
    auto* block = static_cast<Item*>(Allocate(Lock(), count * sizeof(Item)));  // NOLINT(*-sizeof-*)
    items_ = {block, block == nullptr ? 0 : count};
  }
  ~Scratch() {
    if (items_.size() > few_.size()) Free(Lock(), items_.data(), items_.size_bytes());
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  std::span<Item> items() const { return items_; }

 private:
  std::array<Item, 16> few_;
  std::span<Item> items_;
};

// A handle can have several values at once: MPI gives all requests that are complete from the start
// the same handle, and gives a handle to another thread before its last owner has taken it out
// here. The newest that is older than a given `age` is the right one. Valid when all zero.
template <typename Value, std::size_t kBuckets>
class HandleMap {
 public:
  static constexpr std::uint64_t kNow = UINT64_MAX;

  std::uint64_t age(const Lock& /*held*/) const { return added_; }

  // Null if there is no memory. It stays in place until it is erased.
  Value* Add(const Lock& held, auto handle, const Value& value) {
    void* memory = Allocate(held, sizeof(Node));
    if (memory == nullptr) return nullptr;
    Node*& head = HeadOf(AsWord(handle));
    head = new (memory) Node{value, AsWord(handle), ++added_, head};
    return &head->value;
  }

  Value* Find(const Lock& /*held*/, auto handle, std::uint64_t age = kNow) {
    Node* node = PlaceOf(AsWord(handle), age);
    return node == nullptr ? nullptr : &node->value;
  }

  // The value is then the caller's, until it discards it.
  Value* Detach(const Lock& /*held*/, auto handle, std::uint64_t age = kNow) {
    Node*& place = PlaceOf(AsWord(handle), age);
    return place == nullptr ? nullptr : &std::exchange(place, place->next)->value;
  }
  void Discard(const Lock& held, Value* detached) { Free(held, detached, sizeof(Node)); }

  void Erase(const Lock& held, auto handle) {
    if (Value* value = Detach(held, handle)) Discard(held, value);
  }

 private:
  struct Node {
    Value value;  // First, so that its address is the node's.
    long handle;
    std::uint64_t age;
    Node* next;
  };

  Node*& HeadOf(long handle) { return heads_[Mix(0, handle) % kBuckets]; }

  Node*& PlaceOf(long handle, std::uint64_t age) {
    Node** place = &HeadOf(handle);
    while (*place != nullptr && ((*place)->handle != handle || (*place)->age > age)) {
      place = &(*place)->next;
    }
    return *place;
  }

  std::uint64_t added_;
  std::array<Node*, kBuckets> heads_;
};

}  // namespace stallprof::sampler::mpi
