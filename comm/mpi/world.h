#pragma once

#include <atomic>
#include <future>
#include <string>
#include <string_view>

namespace lockstep {

// This process's one use of MPI, which cannot be started twice.
class MpiWorld {
 public:
  // The first call starts MPI, and so blocks until every rank of mpirun has made it.
  static MpiWorld& Get();
  // Ends MPI if it was started and is sound. It blocks as Get does.
  static void Finish();

  int rank() const { return rank_; }
  // The first of `count` tags that no other group of this process receives under.
  int ReserveTags(int count);

  // MPI cannot take back a transfer that is under way, but moves it on only inside its own calls.
  // So once one is abandoned, no group may call MPI again.
  void Abandon() { abandoned_ = true; }
  bool abandoned() const { return abandoned_; }

 private:
  MpiWorld();
  void Start();

  int rank_ = 0;
  int last_tag_ = 0;
  std::atomic<int> next_tag_ = 0;
  std::atomic<bool> abandoned_ = false;
  std::promise<bool> may_finish_;  // False if MPI never started.
  std::future<void> finished_;
};

// Throws kFailed with MPI's text unless the result is a success.
void CheckMpi(int result, std::string_view action);

// Such as "Open MPI v5.0.11". It does not start MPI.
std::string MpiVersion();

}  // namespace lockstep
