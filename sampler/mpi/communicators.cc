#include "sampler/mpi/communicators.h"

#include <algorithm>
#include <numeric>

#include "sampler/mpi/storage.h"

namespace stallprof::sampler::mpi {
namespace {

// What stands in when there is no more memory.
constexpr Members kUnknownMembers{};
Window unknown{{&kUnknownMembers}};

MPI_Group world_group;
HandleMap<Members, 256> sets;          // By hash.
HandleMap<std::uint64_t, 64> made_by;  // A count for each hash of members.
HandleMap<Communicator, 1024> communicators;
HandleMap<Window, 256> windows;

const Members& Intern(std::span<const int> ranks) {
  Members members{.size = static_cast<int>(ranks.size()),
                  .first = ranks.empty() ? 0 : ranks[0],
                  .stride = ranks.size() < 2 ? 1 : ranks[1] - ranks[0]};
  bool is_strided = true;
  for (int i = 0; i < members.size; ++i) {
    members.hash = Mix(members.hash + 1, ranks[i]);
    is_strided &= ranks[i] == members.first + std::int64_t{members.stride} * i;
  }
  const bool is_world =
      is_strided && members.first == 0 && members.stride == 1 && members.size == world.local_size;
  members.group = is_world ? recording::kWorld
                           : std::max<std::uint32_t>(members.hash, recording::kFirstHashedGroup);
  const Lock lock;
  if (const Members* known = sets.Find(lock, members.hash)) return *known;
  if (!is_strided) {
    auto* copy = static_cast<int*>(Allocate(lock, ranks.size_bytes()));
    if (copy == nullptr) return kUnknownMembers;
    std::ranges::copy(ranks, copy);
    members.ranks = copy;
  }
  const Members* added = sets.Add(lock, members.hash, members);
  return added == nullptr ? kUnknownMembers : *added;
}

const Members& MembersBy(auto get_group, auto handle) {
  MPI_Group group{};
  if (get_group(handle, &group) != MPI_SUCCESS) return kUnknownMembers;
  const Members& members = MembersOf(group);
  REAL(Group_free)(&group);
  return members;
}

Communicator Describe(MPI_Comm comm, std::uint64_t origin) {
  int is_inter = 0;
  REAL(Comm_test_inter)(comm, &is_inter);
  const Members& local = MembersBy(REAL(Comm_group), comm);
  const Members& peers = is_inter != 0 ? MembersBy(REAL(Comm_remote_group), comm) : local;
  Communicator described{&peers, Mix(origin, local.hash + peers.hash), 0, local.size,
                         is_inter != 0};
  REAL(Comm_rank)(comm, &described.rank);
  return described;
}

Communicator& Put(MPI_Comm comm, const Communicator& communicator) {
  const Lock lock;
  communicators.Erase(lock, comm);
  Communicator* added = communicators.Add(lock, comm, communicator);
  return added == nullptr ? unknown : *added;
}

Window& PutWindow(MPI_Win window, const Communicator& communicator) {
  const Lock lock;
  windows.Erase(lock, window);
  Window* added = windows.Add(lock, window, {communicator});
  return added == nullptr ? unknown : *added;
}

Communicator CopyOf(const Communicator& original, std::uint64_t origin) {
  return {original.peers, origin, original.rank, original.local_size, original.is_inter};
}

}  // namespace

Communicator world;
MPI_Comm world_handle;

void DescribeWorld() {
  static Members everyone;
  world_handle = MPI_COMM_WORLD;
  REAL(Comm_group)(world_handle, &world_group);
  REAL(Comm_rank)(world_handle, &world.rank);
  REAL(Comm_size)(world_handle, &world.local_size);
  everyone = {1, recording::kWorld, world.local_size, 0, 1};
  world.peers = &everyone;
  world.context = recording::kWorldContext;
}

const Members& MembersOf(MPI_Group group) {
  int size = 0;
  REAL(Group_size)(group, &size);
  const Scratch<int> scratch(2 * static_cast<std::size_t>(size));
  if (scratch.items().empty()) return kUnknownMembers;
  const std::span<int> own = scratch.items().first(size);
  const std::span<int> ranks = scratch.items().last(size);
  std::iota(own.begin(), own.end(), 0);
  REAL(Group_translate_ranks)(group, size, own.data(), world_group, ranks.data());
  std::ranges::replace(ranks, MPI_UNDEFINED, recording::kNoObject);
  return Intern(ranks);
}

[[gnu::noinline]] Communicator& OtherCommunicator(MPI_Comm comm) {
  Communicator* known = communicators.Find(Lock(), comm);
  if (known == nullptr) {
    const Communicator described = Describe(comm, 0);
    const Lock lock;  // Another thread may have been quicker, and be using its entry.
    known = communicators.Find(lock, comm);
    if (known == nullptr) known = communicators.Add(lock, comm, described);
  }
  return known == nullptr ? unknown : *known;
}

Window& WindowOf(MPI_Win window) {
  Window* known = windows.Find(Lock(), window);
  return known == nullptr ? unknown : *known;
}

void AddCommunicator(MPI_Comm comm, std::uint64_t origin) { Put(comm, Describe(comm, origin)); }

void AddDuplicate(MPI_Comm comm, const Communicator& original, std::uint64_t origin) {
  Put(comm, CopyOf(original, origin));
}

void AddCommunicatorByMembers(MPI_Comm comm) {
  Communicator& added = Put(comm, Describe(comm, 0));
  const Lock lock;
  std::uint64_t* count = made_by.Find(lock, added.context);
  if (count == nullptr) count = made_by.Add(lock, added.context, 0);
  if (count != nullptr) added.context = Mix(added.context, ++*count);
}

void AddWindow(MPI_Win window, const Communicator& parent, std::uint64_t origin) {
  PutWindow(window, CopyOf(parent, origin));
}

void ForgetCommunicator(MPI_Comm comm) { communicators.Erase(Lock(), comm); }

void ForgetWindow(MPI_Win window) { windows.Erase(Lock(), window); }

}  // namespace stallprof::sampler::mpi
