# RF_OPTIONAL(NAME, DEBIAN-PACKAGE, PURPOSE, TEST)
# A library that --without-NAME leaves out. TEST sets `found`. The sources see RF_WITH_NAME as 1 or 0.
AC_DEFUN([RF_OPTIONAL],
[AC_ARG_WITH([$1], [AS_HELP_STRING([--without-$1], [do not read $3])], [], [with_$1=check])
found=no
AS_IF([test "$with_$1" != no], [$4])
AS_CASE([$found,$with_$1],
        [yes,*], [have_$1=yes],
        [no,no], [have_$1=no],
        [no,check], [have_$1="no (install $2)"],
        [AC_MSG_ERROR([--with-$1 was given, but it is missing; install $2])])
FEATURE_CPPFLAGS="$FEATURE_CPPFLAGS -DRF_WITH_[]m4_toupper([$1])=$(test $found = yes && echo 1 || echo 0)"
AM_CONDITIONAL([WITH_]m4_toupper([$1]), [test $found = yes])
AC_SUBST([FEATURE_CPPFLAGS])])
