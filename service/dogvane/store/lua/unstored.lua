#!lua flags=allow-oom
-- Count predictions that could not be kept while the store was away or full.
-- include model
return unusable() or {'counted', redis.call('HINCRBY', meta, 'unstored', args.count)}
