// Sends, receives and collectives from their start to their end, whichever calls those are in.
#pragma once

#include <cstdint>

#include "sampler/mpi/communicators.h"
#include "sampler/mpi/invocation.h"

namespace stallprof::sampler::mpi {

struct Request {
  enum Kind : std::uint8_t { kSend, kReceive, kCollective };

  Kind kind;
  recording::Transfer transfer;  // A receive learns its peer and bytes from its status.
  recording::Link link;
  const Members* peers = nullptr;  // Of a receive.
  bool is_linked = true;           // It has a partner in the trace.
  bool is_persistent = false;
  bool is_active = false;
  bool has_status = true;
  std::uint32_t site_id = 0;  // That started it.
};

// Gives a send or a receive its place in the order of this process's.
void Number(const Invocation& call, Request& request);
void TakeStatus(Request& receive, const MPI_Status& status);

// After a call of any Form that was given the operation. A blocking receive has a `status`.
void Submit(Invocation& call, Request& request, const MPI_Status* status = nullptr);

// The same for a call that is blocking, or whose request stands for something else as well.
void Complete(Invocation& call, Request& request, const MPI_Status* status);

// Whether these are all persistent collectives.
bool AreCollectives(const MPI_Request* handles, int count);

}  // namespace stallprof::sampler::mpi
