/*
 * slow_resolver.c
 *	  Preloaded into a server, makes the look-up of one name never end.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <dlfcn.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* glibc's names for the parameters are reserved, and clang-tidy accepts their endings. */
int
getaddrinfo(const char *name, const char *service, const struct addrinfo *req,
			struct addrinfo **pai)
{
	__typeof__(getaddrinfo) *real = dlsym(RTLD_NEXT, "getaddrinfo");

	if (name != NULL && strcmp(name, "never.invalid") == 0)
	{
		fputs("resolving for ever\n", stderr);
		for (;;)
			pause();
	}
	return real(name, service, req, pai);
}
