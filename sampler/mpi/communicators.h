// Who is in each communicator and window, and a name for it on which its members agree without a
// message: a hash of its parent's name, of which collective on the parent made it, and of its
// members.
#pragma once

#include <cstdint>

#include "recording/call_records.h"
#include "sampler/mpi/library.h"

namespace stallprof::sampler::mpi {

// An ordered set of processes. There is one object for each set, and it is never freed.
struct Members {
  std::uint64_t hash;
  std::uint32_t group;  // For a Transfer.
  int size;
  int first;  // In the world, like all ranks that are recorded.
  int stride;
  const int* ranks;  // Null if those two tell.

  // kNoObject for a wildcard, or for a process of another world.
  int InWorld(int rank) const {
    if (rank < 0 || rank >= size) return recording::kNoObject;
    return ranks != nullptr ? ranks[rank] : first + stride * rank;
  }
};

struct Communicator {
  const Members* peers;  // Of an intercommunicator, the remote group.
  std::uint64_t context;
  int rank;
  int local_size;
  bool is_inter;
  std::uint32_t collectives;

  // The link of the collective that was just called on it.
  recording::Link NextCollective(recording::Shape shape) {
    return {.shape = is_inter ? recording::Shape::kNone : shape,
            .tag = local_size + (is_inter ? peers->size : 0),
            .order = collectives++,
            .context = context};
  }
};

struct Window : Communicator {
  const Members* exposed_to;
  const Members* accessed;
};

extern Communicator world;
extern MPI_Comm world_handle;

void DescribeWorld();

const Members& MembersOf(MPI_Group group);

// Only for valid handles. One whose making was not seen is described now.
Communicator& OtherCommunicator(MPI_Comm comm);
inline Communicator& CommunicatorOf(MPI_Comm comm) {
  return comm == world_handle ? world : OtherCommunicator(comm);
}
Window& WindowOf(MPI_Win window);

// `origin` is the same in all members.
void AddCommunicator(MPI_Comm comm, std::uint64_t origin);
void AddDuplicate(MPI_Comm comm, const Communicator& original, std::uint64_t origin);
// For one that only its own members made: they have made as many such before.
void AddCommunicatorByMembers(MPI_Comm comm);
void AddWindow(MPI_Win window, const Communicator& parent, std::uint64_t origin);

// Before the handle is freed, since another thread may be given it at once.
void ForgetCommunicator(MPI_Comm comm);
void ForgetWindow(MPI_Win window);

}  // namespace stallprof::sampler::mpi
