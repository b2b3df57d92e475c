/*
 * addresses.c
 *	  Broker lists as people write them.
 *
 * librdkafka passes over an address that it cannot read with no more than a
 * line in its log, so the list is checked here.
 */
#include "postgres.h"

#include "kafka/addresses.h"
#include "util/words.h"

#define SEPARATORS ", \t\r\n"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789.-_"

/* The statement is kept out of the log, since another of its options may be a secret. */
static void
bad_address(const char *address, const char *cause)
{
	ereport(ERROR, errcode(ERRCODE_FDW_INVALID_ATTRIBUTE_VALUE),
			errmsg("invalid broker address \"%s\"", address), errdetail_internal("%s", cause),
			errhint("Write bootstrap_servers as host:port, with commas between brokers."),
			errhidestmt(true));
}

static char *
normalize_address(const char *address, const char *protocol)
{
	char *host = folded(address);
	char *prefix_end = strstr(host, "://");
	const char *rest;
	int64 port;

	if (prefix_end != NULL)
	{
		*prefix_end = '\0';
		if (strcmp(host, protocol) != 0)
			bad_address(address, psprintf("Its prefix differs from security_protocol, which is %s.",
										  protocol));
		host = prefix_end + strlen("://");
	}

	if (*host == '[')
	{
		rest = host + 1 + strspn(host + 1, NAME_CHARACTERS ":%");
		if (*rest++ != ']')
			bad_address(address, "An IPv6 address ends with \"]\".");
	}
	else
		rest = host + strspn(host, NAME_CHARACTERS);

	if (rest == host || (*rest != '\0' && *rest != ':'))
		bad_address(address, "It does not start with a host name or an IP address.");
	if (*rest == ':' && (!parse_int64(rest + 1, &port) || port < 1 || port > PG_UINT16_MAX))
		bad_address(address, "The port must be a number from 1 to 65535.");
	return host;
}

/* The list as librdkafka reads it.  The protocol is the server's, or NULL for the default. */
char *
normalize_addresses(const char *list, const char *protocol)
{
	List *addresses = NIL;
	char *state;

	protocol = protocol != NULL ? folded(protocol) : "plaintext";
	for (char *address = strtok_r(pstrdup(list), SEPARATORS, &state); address != NULL;
		 address = strtok_r(NULL, SEPARATORS, &state))
		addresses = lappend(addresses, normalize_address(address, protocol));
	if (addresses == NIL)
		bad_address(list, "The list is empty.");
	return joined(addresses);
}
