create table t as
with recursive n(i) as (select 1 union all select i + 1 from n limit 2500000)
select i, hex(randomblob(8)) h from n;
create index x on t(h);
select count(*) from t a join t b using (h);
