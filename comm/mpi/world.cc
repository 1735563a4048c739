#include "comm/mpi/world.h"

#include <mpi.h>

#include <array>
#include <cstdlib>

#include "kernels/base/error.h"

namespace lockstep {
namespace {

std::atomic<MpiWorld*> started_world = nullptr;

}  // namespace

// MPI must end on the thread that started it, so it has one of its own.
MpiWorld::MpiWorld() {
  std::packaged_task<void()> start([this] { Start(); });
  std::future<void> started = start.get_future();
  finished_ = std::async(std::launch::async, [start = std::move(start),
                                              may_finish = may_finish_.get_future()]() mutable {
    start();
    if (may_finish.get()) CheckMpi(MPI_Finalize(), "finish");
  });
  try {
    started.get();
  } catch (const Error&) {
    may_finish_.set_value(false);
    throw;
  }
}

MpiWorld& MpiWorld::Get() {
  static MpiWorld* const world = started_world = new MpiWorld();
  return *world;
}

void MpiWorld::Start() {
  int provided = 0;
  CheckMpi(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided), "start");
  CheckMpi(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN), "start");
  if (provided < MPI_THREAD_MULTIPLE) {
    throw BadInput(MpiVersion(), " was built without threads. Set cluster.backend=gloo");
  }
  int size = 0;
  CheckMpi(MPI_Comm_size(MPI_COMM_WORLD, &size), "count its ranks");
  CheckMpi(MPI_Comm_rank(MPI_COMM_WORLD, &rank_), "find its rank");
  // A library that cannot talk to this mpirun starts as a job of one rank.
  const char* launched = std::getenv("OMPI_COMM_WORLD_SIZE");
  if (launched != nullptr && launched != std::to_string(size)) {
    throw BadInput(
        "mpirun started ", launched, " ranks, but ", MpiVersion(), " finds ", size,
        ". Build with LOCKSTEP_MPI set to this mpirun's folder, or set cluster.backend=gloo");
  }
  const int* last_tag = nullptr;
  int found = 0;
  CheckMpi(MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, static_cast<void*>(&last_tag), &found),
           "start");
  last_tag_ = found != 0 ? *last_tag : INT16_MAX;
}

void MpiWorld::Finish() {
  MpiWorld* world = started_world.exchange(nullptr);
  if (world == nullptr || world->abandoned()) return;
  world->Abandon();
  world->may_finish_.set_value(true);
  world->finished_.get();
}

int MpiWorld::ReserveTags(int count) {
  const int first = next_tag_.fetch_add(count);
  if (first > last_tag_ - count) throw Failure("MPI has no tags left for another group");
  return first;
}

void CheckMpi(int result, std::string_view action) {
  if (result == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(result, text.data(), &length);
  throw Failure("MPI cannot ", action, ": ", text.data());
}

std::string MpiVersion() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  MPI_Get_library_version(text.data(), &length);
  const std::string version = text.data();
  return version.substr(0, version.find_first_of(",\n"));
}

}  // namespace lockstep
