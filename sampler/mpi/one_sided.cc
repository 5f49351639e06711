#include "sampler/mpi/communicators.h"
#include "sampler/mpi/handlers.h"
#include "sampler/mpi/storage.h"

namespace stallprof::sampler::mpi {
namespace {

using recording::Direction;
using recording::LinkKind;
using recording::Shape;

// The window is the last argument, but for a request.
Window& WindowIn(const Invocation& call) {
  return WindowOf(call.At<MPI_Win>(call.form() == Form::kBlocking ? -1 : -2));
}

void Access(Invocation& call, Direction direction, int target, Count count, MPI_Datatype type) {
  if (target == MPI_PROC_NULL) return;
  const Window& window = WindowIn(call);
  const int peer = window.peers->InWorld(target);
  const std::uint64_t bytes = BytesOf(count, type);
  call.Add({peer, window.peers->group, direction, bytes});
  call.Link(LinkKind::kAccess, {.peer = peer, .context = window.context, .bytes = bytes});
}

void ForwardAccess(Invocation& call, Direction direction) {
  const auto [count, type, target] = call.From<Count, MPI_Datatype, int>(1);
  if (call.Forward()) Access(call, direction, target, count, type);
}

void LinkEach(Invocation& call, LinkKind kind, const Window& window, const Members* group) {
  for (int i = 0; group != nullptr && call.is_traced() && i < group->size; ++i) {
    call.Link(kind, {.peer = group->InWorld(i), .context = window.context});
  }
}

void OpenEpoch(Invocation& call, LinkKind kind, const Members* Window::*group) {
  if (!call.Forward() || !call.is_traced()) return;
  Window& window = WindowIn(call);
  window.*group = &MembersOf(call.At<MPI_Group>(0));
  LinkEach(call, kind, window, window.*group);
}

void CloseEpoch(Invocation& call, LinkKind kind, const Members* Window::*group) {
  const Window& window = WindowOf(call.At<MPI_Win>(0));
  LinkEach(call, kind, window, window.*group);
}

void LinkLock(Invocation& call, LinkKind kind, int target, bool is_shared) {
  if (target == MPI_PROC_NULL) return;
  const Window& window = WindowIn(call);
  call.Link(kind,
            {.peer = window.peers->InWorld(target), .tag = is_shared, .context = window.context});
}

void MakeWindow(Invocation& call, int comm_index) {
  if (!call.Forward()) return;
  Communicator& parent = CommunicatorOf(call.At<MPI_Comm>(comm_index));
  const recording::Link link = parent.NextCollective(Shape::kFence);
  call.Link(LinkKind::kCollective, link);
  AddWindow(*call.At<MPI_Win*>(-1), parent, Mix(link.context, link.order));
}

}  // namespace

void CreateWindow(Invocation& call) { MakeWindow(call, -2); }
void AllocateWindow(Invocation& call) { MakeWindow(call, -3); }

void FreeWindow(Invocation& call) {
  const auto* handle = call.At<MPI_Win*>(0);
  if (handle == nullptr) return Time(call);
  const recording::Link link = WindowOf(*handle).NextCollective(Shape::kFence);
  ForgetWindow(*handle);
  if (call.Forward() && link.tag != 0) call.Link(LinkKind::kCollective, link);
}

void Fence(Invocation& call) {
  if (!call.Forward()) return;
  const recording::Link link = WindowIn(call).NextCollective(Shape::kFence);
  if (link.tag != 0) call.Link(LinkKind::kCollective, link);
}

void Put(Invocation& call) { ForwardAccess(call, Direction::kOut); }
void Get(Invocation& call) { ForwardAccess(call, Direction::kIn); }

void GetAccumulate(Invocation& call) {
  if (!call.Forward()) return;
  const int target = call.At<int>(6);
  if (call.At<MPI_Op>(10) != MPI_NO_OP) {
    Access(call, Direction::kOut, target, call.At<Count>(1), call.At<MPI_Datatype>(2));
  }
  Access(call, Direction::kIn, target, call.At<Count>(4), call.At<MPI_Datatype>(5));
}

void FetchAndOp(Invocation& call) {
  if (!call.Forward()) return;
  const auto [type, target] = call.From<MPI_Datatype, int>(2);
  if (call.At<MPI_Op>(5) != MPI_NO_OP) Access(call, Direction::kOut, target, 1, type);
  Access(call, Direction::kIn, target, 1, type);
}

void CompareAndSwap(Invocation& call) {
  if (!call.Forward()) return;
  const auto [type, target] = call.From<MPI_Datatype, int>(3);
  Access(call, Direction::kOut, target, 1, type);
  Access(call, Direction::kIn, target, 1, type);
}

void Expose(Invocation& call) { OpenEpoch(call, LinkKind::kExposeStart, &Window::exposed_to); }
void StartAccess(Invocation& call) { OpenEpoch(call, LinkKind::kAccessStart, &Window::accessed); }

void EndAccess(Invocation& call) {
  if (call.Forward()) CloseEpoch(call, LinkKind::kAccessEnd, &Window::accessed);
}

void EndExposure(Invocation& call) {
  if (call.Forward()) CloseEpoch(call, LinkKind::kExposeEnd, &Window::exposed_to);
}

void TryEndExposure(Invocation& call) {
  if (!call.Forward()) return;
  if (*call.At<int*>(1) == 0) return call.FindNothing();
  CloseEpoch(call, LinkKind::kExposeEnd, &Window::exposed_to);
}

void LockOne(Invocation& call) {
  const auto [type, target] = call.From<int, int>(0);
  if (call.Forward()) LinkLock(call, LinkKind::kAcquire, target, type == MPI_LOCK_SHARED);
}

void UnlockOne(Invocation& call) {
  if (call.Forward()) LinkLock(call, LinkKind::kRelease, call.At<int>(0), /*is_shared=*/false);
}

void LockAll(Invocation& call) {
  if (call.Forward()) LinkLock(call, LinkKind::kAcquire, MPI_UNDEFINED, /*is_shared=*/true);
}

void UnlockAll(Invocation& call) {
  if (call.Forward()) LinkLock(call, LinkKind::kRelease, MPI_UNDEFINED, /*is_shared=*/true);
}

}  // namespace stallprof::sampler::mpi
