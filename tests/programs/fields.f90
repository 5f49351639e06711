! Touches a common block, a module's array, and two arrays from one ALLOCATE statement.
module ocean
  implicit none
  real(8) :: depth(512, 200)
  real(8), allocatable :: salt(:, :), heat(:, :)
contains
  subroutine spin_up()
    allocate(salt(512, 300), heat(512, 400))
    salt = 1
    heat = 2
    depth = 3
  end subroutine
end module

subroutine fill_work()
  real(8) :: work(512, 100)
  common /scratch/ work
  work = 4
end subroutine

program model
  use ocean
  call spin_up()
  call fill_work()
end program
