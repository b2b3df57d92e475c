/*
 * addresses.h
 *	  Broker lists as people write them.
 */
#ifndef KS_KAFKA_ADDRESSES_H
#define KS_KAFKA_ADDRESSES_H

extern char *normalize_addresses(const char *list, const char *protocol);

#endif
