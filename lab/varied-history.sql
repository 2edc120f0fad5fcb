-- Adds to March of the made-up history what sreport has rules for. 1772323200 is its first second.
set @march = 1772323200, @hour = 3600, @day = 86400;
set @cluster = '1=65536,2=262144000,4=512,5=65536', @node = '1=128,2=512000,4=1,5=128';
select id into @high from qos_table where name = 'high';
select group_concat(id_assoc) into @class from lab_assoc_table where user in ('u000', 'u001', 'u002');

-- The cluster shrinks in the middle of an hour, to fewer CPUs than its jobs wait for, and grows again.
update lab_event_table set time_end = @march + 19 * @day + 1000 where node_name = '' and time_start = 1767225600;
replace into lab_event_table (time_start, time_end, node_name, cluster_nodes, state, reason, tres) values
  (@march + 19 * @day + 1000, @march + 22 * @day, '', 'c[001-512]', 0, 'smaller', '1=24,2=262144000,4=512,5=24'),
  (@march + 22 * @day + 500, 1798761600, '', 'c[001-512]', 0, 'larger', @cluster),
  (@march + 4 * @day + 100, @march + 4 * @day + 3 * @hour, '', '', 1, 'slurmctld disconnect', @cluster),
  (@march + 12 * @day + 900, @march + 12 * @day + 2 * @hour, '', '', 1, 'slurmctld disconnect', @cluster),
  (@march + 2 * @day + 77, @march + 3 * @day, 'c007', '', 1, 'down', @node),
  (@march + 6 * @day, @march + 9 * @day + 5, 'c002', '', 1, 'down in a reservation', @node),
  (@march + 12 * @day, @march + 13 * @day, 'c300', '', 4098, 'powered down', @node),
  (@march + 14 * @day, @march + 15 * @day, 'c301', '', 32769, 'down for maintenance', @node),
  (@march + 15 * @day, @march + 17 * @day, 'c401', '', 1, 'down in a maintenance', @node);

replace into lab_resv_table (id_resv, resv_name, assoclist, flags, nodelist, node_inx, time_start, time_end, tres) values
  (901, 'class', @class, 32768, 'c[001-004]', '0-3', @march + 5 * @day, @march + 11 * @day, '1=512'),
  (902, 'repair', @class, 32769, 'c[401-402]', '400-401', @march + 16 * @day, @march + 18 * @day + 1234, '1=256'),
  (903, 'overlay', @class, 32832, 'c[101-102]', '100-101', @march + 24 * @day + 600, @march + 27 * @day, '1=256');

update lab_job_table set id_resv = 901 where id_job % 2 and time_submit between @march + 5 * @day + 1 and @march + 10 * @day;
update lab_job_table set id_resv = 903 where id_job % 2 and time_submit between @march + 25 * @day and @march + 26 * @day;
update lab_job_table set id_qos = @high where id_job >= 1000000 and id_job % 3 = 0;

-- What a restart of the controller makes of jobs that never started: an unset energy, and what it last tried for them.
update lab_job_table set tres_alloc = elt(id_job % 3 + 1, '', '3=18446744073709551614',
  '1=48,2=24000,3=18446744073709551614,5=48') where time_start = 0 and time_end;

delete s from lab_suspend_table s join lab_job_table j using (job_db_inx) where id_job >= 1000000;
update lab_job_table set time_suspended = 1500 where id_job >= 1000000 and id_job % 5 = 0 and time_end - time_start > 2000;
insert into lab_suspend_table (job_db_inx, id_assoc, time_start, time_end)
  select job_db_inx, id_assoc, time_start + 100, time_start + 1600 from lab_job_table where id_job >= 1000000 and time_suspended;
